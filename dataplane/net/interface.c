#include "dataplane/net/interface.h"

#include <glib.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* An answer that the kernel does not have is zeros. */
static struct ifreq ask(const char *name, unsigned long question, void *data)
{
    struct ifreq request = {.ifr_data = data};
    g_strlcpy(request.ifr_name, name, sizeof request.ifr_name);
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    bool answered = ioctl(fd, question, &request) == 0;
    close(fd);
    return answered ? request : (struct ifreq){0};
}

struct interface interface_named(const char *name)
{
    unsigned index = if_nametoindex(name);
    if (!index)
        return (struct interface){0};
    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
    struct ethtool_drvinfo driver = {.cmd = ETHTOOL_GDRVINFO};
    ask(name, SIOCETHTOOL, &channels);
    ask(name, SIOCETHTOOL, &driver);
    struct ifreq address = ask(name, SIOCGIFADDR, NULL);
    struct interface interface = {
        .index = index,
        .flags = interface_flags(index),
        .mtu = ask(name, SIOCGIFMTU, NULL).ifr_mtu,
        .queues = MAX(channels.combined_count + channels.rx_count, 1),
        .address = load_be32((char *)&address.ifr_addr + offsetof(struct sockaddr_in, sin_addr)),
        .is_hardware = strchr(driver.bus_info, ':') != NULL,
    };
    g_strlcpy(interface.name, name, sizeof interface.name);
    return interface;
}

unsigned interface_flags(unsigned index)
{
    char name[IF_NAMESIZE];
    return if_indextoname(index, name) ? (uint16_t)ask(name, SIOCGIFFLAGS, NULL).ifr_flags : 0;
}
