#include "ctl/doctor/doctor.h"

#include <glob.h>
#include <stdarg.h>
#include <unistd.h>

#include "base/json_values.h"

static const char *keep(struct examination *exam, char *text)
{
    g_ptr_array_add(exam->texts, text);
    return text ?: "";
}

const char *phrase(struct examination *exam, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = g_strdup_vprintf(format, args);
    va_end(args);
    return keep(exam, text);
}

void judge(struct examination *exam, const char *check, enum verdict_kind verdict, const char *fix,
           const char *format, ...)
{
    static const char *const verdicts[] = {"ok", "warn", "fail"};
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    json_array_append_new(exam->findings,
                          json_pack("{ss ss so so*}", "check", check, "verdict", verdicts[verdict],
                                    "text", json_of_text(text), "fix",
                                    verdict == VERDICT_OK ? NULL : json_of_text(fix)));
}

const char *host_path(struct examination *exam, const char *path)
{
    return phrase(exam, "%s%s", exam->root, path);
}

bool host_has(struct examination *exam, const char *path)
{
    return access(host_path(exam, path), F_OK) == 0;
}

const char *host_text(struct examination *exam, const char *path)
{
    char *text = NULL;
    return g_file_get_contents(host_path(exam, path), &text, NULL, NULL)
               ? keep(exam, g_strchomp(text))
               : "";
}

int64_t host_number(struct examination *exam, const char *path, const char *label)
{
    const char *at = strstr(host_text(exam, path), label);
    if (!at)
        return -1;
    at += strlen(label) + strspn(at + strlen(label), " \t");
    char *end;
    int64_t number = strtoll(at, &end, 0);
    return g_str_has_prefix(at, "unlimited") ? INT64_MAX : end == at ? -1 : number;
}

const char *host_link(struct examination *exam, const char *path)
{
    g_autofree char *target = g_file_read_link(host_path(exam, path), NULL);
    return target ? keep(exam, g_path_get_basename(target)) : "";
}

const char *const *host_glob(struct examination *exam, const char *pattern)
{
    glob_t found = {0};
    glob(host_path(exam, pattern), 0, NULL, &found);
    const char **paths = g_new0(const char *, found.gl_pathc + 1);
    for (size_t p = 0; p < found.gl_pathc; p++)
        paths[p] = phrase(exam, "%s", found.gl_pathv[p] + strlen(exam->root));
    globfree(&found);
    g_ptr_array_add(exam->texts, paths);
    return paths;
}

cpu_set_t host_cores(struct examination *exam, const char *path)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (char *at = (char *)host_text(exam, path); g_ascii_isdigit(*at); at += *at == ',') {
        long first = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        for (long core = first; core <= MIN(last, CPU_SETSIZE - 1); core++)
            CPU_SET(core, &cores);
    }
    return cores;
}

const char *show_cores(struct examination *exam, const cpu_set_t *cores)
{
    GString *text = g_string_new(NULL);
    for (int core = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, cores))
            continue;
        if (!core || !CPU_ISSET(core - 1, cores))
            g_string_append_printf(text, "%s%d", text->len ? "," : "", core);
        else if (!CPU_ISSET(core + 1, cores))
            g_string_append_printf(text, "-%d", core);
    }
    return keep(exam, g_string_free(text, false));
}

int node_of_core(struct examination *exam, int core)
{
    const char *path = *host_glob(exam, phrase(exam, "/sys/devices/system/cpu/cpu%d/node*", core));
    return path ? (int)strtol(strrchr(path, '/') + strlen("/node"), NULL, 10) : NODE_ANY;
}

const char *device_folder(struct examination *exam, const struct port_options *port)
{
    if (port->driver != DRIVER_PCI)
        return phrase(exam, "/sys/class/net/%s/device", port->device);
    bool has_domain = strchr(port->device, ':') != strrchr(port->device, ':');
    return phrase(exam, "/sys/bus/pci/devices/%s%s",
                  has_domain ? "" : "0000:", keep(exam, g_ascii_strdown(port->device, -1)));
}

int node_of_port(struct examination *exam, const struct port_options *port)
{
    return host_number(exam, phrase(exam, "%s/numa_node", device_folder(exam, port)), "");
}

const char *unit_instance(struct examination *exam)
{
    const char *path = exam->config->flags.config;
    g_autofree char *whole = path ? g_canonicalize_filename(path, NULL) : NULL;
    const char *folder = host_path(exam, "/etc/tickd/");
    if (!whole || !g_str_has_prefix(whole, folder) || !g_str_has_suffix(whole, ".yaml"))
        return NULL;
    const char *name = whole + strlen(folder);
    return strchr(name, '/') ? NULL
                             : phrase(exam, "%.*s", (int)(strlen(name) - strlen(".yaml")), name);
}

const char *process_folder(struct examination *exam)
{
    const json_t *processes = json_object_get(exam->status, "processes");
    for (size_t p = 0; p < json_array_size(processes); p++) {
        const json_t *process = json_array_get(processes, p);
        json_int_t pid = json_integer_value(json_object_get(process, "pid"));
        if (pid && !g_strcmp0(json_string_value(json_object_get(process, "role")), "capture"))
            return phrase(exam, "/proc/%lld", pid);
    }
    return "/proc/self";
}

json_t *examine(struct examination *exam)
{
    exam->findings = json_array();
    exam->texts = g_ptr_array_new_with_free_func(g_free);
    examine_memory(exam);
    examine_ports(exam);
    examine_cores(exam);
    examine_listeners(exam);
    examine_clock(exam);
    examine_limits(exam);
    examine_disk(exam);
    g_ptr_array_unref(exam->texts);
    return exam->findings;
}
