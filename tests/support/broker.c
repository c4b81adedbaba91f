#include "tests/support/broker.h"

#include <netinet/in.h>
#include <signal.h>
#include <unistd.h>

struct test_broker broker_start(const char *more)
{
    struct test_broker broker = {.holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    setsockopt(broker.holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    assert_int_equal(bind(broker.holder, &address, sizeof address), 0);
    assert_int_equal(getsockname(broker.holder, &address, &(socklen_t){sizeof address}), 0);
    broker.port = ntohs(address.sin_port);
    write_file(
        "broker.conf",
        text_of("user %s\npersistence true\n%s%slistener %d 127.0.0.1\n%s", g_get_user_name(),
                strstr(more, "max_queued_messages") ? "" : "max_queued_messages 0\n",
                strstr(more, "password_file") ? "" : "allow_anonymous true\n", broker.port, more));
    broker_resume(&broker);
    return broker;
}

void broker_pause(struct test_broker *broker)
{
    assert_int_equal(process_stop(broker->pid, SIGTERM), 0);
}

void broker_resume(struct test_broker *broker)
{
    broker->pid = process_start("broker.log", "/usr/sbin/mosquitto -c broker.conf");
    wait_until(strstr(read_file("broker.log"), " running"));
}

void broker_stop(struct test_broker broker)
{
    broker_pause(&broker);
    close(broker.holder);
}

void broker_send(struct test_broker broker, const char *topic, const char *lines)
{
    write_file("lines", lines);
    g_autofree char *quoted = g_shell_quote(topic);
    run_ok("mosquitto_pub -h 127.0.0.1 -p %d -q 1 -t %s %s", broker.port, quoted,
           strchr(lines, '\n') ? "-l < lines" : "-f lines");
}

GPid broker_listen(struct test_broker broker, const char *filter)
{
    const char *command = text_of("mosquitto_sub -h 127.0.0.1 -p %d -q 1 -c -i listener -v -t '%s'",
                                  broker.port, filter);
    run_ok("%s -E", command);
    return process_start("heard", "%s", command);
}

/* mosquitto_sub's handler of SIGTERM takes locks, and hangs if it was busy. */
void broker_stop_listener(GPid listener)
{
    process_stop(listener, SIGKILL);
}
