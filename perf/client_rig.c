#include "perf/client_rig.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/control.h"
#include "base/fs.h"

char *rig_directory;
static GPid plant;

void require(bool ok, const char *what)
{
    if (ok)
        return;
    fprintf(stderr, "failed: %s\n", what);
    if (plant)
        kill(plant, SIGTERM);
    exit(1);
}

void rig_open(void)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    setvbuf(stdout, NULL, _IOLBF, 0);
    require((rig_directory = g_dir_make_tmp("clients-XXXXXX", NULL)), "make a directory");
}

void rig_write(const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(rig_directory, name, NULL);
    require(g_file_set_contents(path, text, -1, NULL), name);
}

static json_t *command(const char *role, const char *name)
{
    struct error err;
    g_autofree char *db = g_build_filename(rig_directory, "db", NULL);
    json_t *reply = control_call(db, role, json_pack("{ss}", "command", name), NULL, &err);
    require(reply, err.text);
    return reply;
}

static void end_with_parent(void *unused)
{
    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
}

json_t *rig_start_plant(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL),
                    *perf = g_path_get_dirname(self);
    g_autofree char *tickd = g_strdup(g_getenv("TICKD")) ?: g_strconcat(perf, "/../tickd", NULL);
    char *words[] = {tickd, "-c", "tickd.yaml", "--db", "db", "--schema", "sym.q", NULL};
    char line[256] = "";
    int out;
    require(g_spawn_async_with_pipes(rig_directory, words, NULL, G_SPAWN_DO_NOT_REAP_CHILD,
                                     end_with_parent, NULL, &plant, NULL, &out, NULL, NULL) &&
                read(out, line, sizeof line - 1) > 0 && strstr(line, "ready"),
            "start tickd");
    return command("tickd", "status");
}

int rig_port(const json_t *status, const char *kind, size_t index)
{
    return json_integer_value(json_array_get(json_object_get(status, kind), index));
}

void rig_write_down(void)
{
    json_decref(command("writer", "writedown"));
}

double rig_gateway_megabytes(void)
{
    g_autofree char *text = NULL;
    json_auto_t *status = command("tickd", "status");
    json_t *process;
    size_t i;
    json_array_foreach(json_object_get(status, "processes"), i, process)
    {
        g_autofree char *path = g_strdup_printf(
            "/proc/%d/status", (int)json_integer_value(json_object_get(process, "pid")));
        if (!text && !g_strcmp0(json_string_value(json_object_get(process, "role")), "gateway"))
            g_file_get_contents(path, &text, NULL, NULL);
    }
    require(text, "find the gateway");
    return strtod(strstr(text, "RssAnon:") + strlen("RssAnon:"), NULL) / 1024;
}

void rig_close(void)
{
    kill(plant, SIGTERM);
    waitpid(plant, NULL, 0);
    plant = 0;
    struct error err;
    require(fs_remove(rig_directory, &err), err.text);
}

int listen_anywhere(int *port)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    require(!bind(listener, &address, sizeof address) && !listen(listener, SOMAXCONN) &&
                !getsockname(listener, &address, &(socklen_t){sizeof address}),
            "listen");
    *port = ntohs(address.sin_port);
    return listener;
}

int dial(int port)
{
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    require(connect(fd, &address, sizeof address) == 0, "connect");
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

int dial_plant(int port)
{
    int fd = dial(port);
    char capability;
    require(send(fd, "bench\3", 7, 0) == 7 && recv(fd, &capability, 1, 0) == 1, "handshake");
    return fd;
}

void send_all(int fd, const void *bytes, size_t size)
{
    require(send(fd, bytes, size, 0) == (ssize_t)size, "send");
}

size_t read_message(int fd, uint8_t *inbox)
{
    size_t size = 0;
    for (ssize_t got; size < IPC_HEADER_SIZE || size < load_u32(inbox + 4); size += got)
        require((got = recv(fd, inbox + size, INBOX_BYTES - size, 0)) > 0, "receive");
    return size;
}

struct value *sync_message(struct value *request)
{
    struct value *bytes = ipc_to_bytes(request);
    bytes->bytes[1] = IPC_SYNC;
    return bytes;
}

struct value *ask(int fd, struct value *request)
{
    static uint8_t inbox[INBOX_BYTES];
    struct value *bytes = sync_message(request);
    send_all(fd, bytes->data, bytes->count);
    size_t size = read_message(fd, inbox);
    return ipc_decode_message(inbox, size, size);
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double quantile(double *samples, size_t count, double share)
{
    qsort(samples, count, sizeof *samples, by_value);
    return samples[(size_t)(share * count)];
}
