/* tickd-host, on a made-up server with made-up tools. */
#include "tests/support/fake_host.h"

/* All that a step can change, but for its record and the modules, which stay loaded. */
static char *state_of_host(void)
{
    return run_ok(
        "cd host; { grep -r '' etc nic proc sys; find dev sys -type l -printf '%%p %%l\\n'; "
        "find dev; } | sort | md5sum");
}

static char *take_log(void)
{
    return run_ok("cat tools.log; : > tools.log");
}

static void assert_refused(const char *step, const char *reason)
{
    struct outcome outcome = run(TICKD_HOST " %s --yes", step);
    assert_contains(outcome.err, reason);
    assert_null(strstr(outcome.err, "Traceback"));
    assert_int_not_equal(outcome.status, 0);
}

static void each_step_plans_acts_once_and_is_undone(void **state)
{
    static const struct {
        const char *step, *tools, *look, *seen;
    } cases[] = {
        {"hugepages 0=1024 1=8",
         "dpdk-hugepages.py --node 0 --pagesize 2M --reserve 2048M\n"
         "dpdk-hugepages.py --node 1 --pagesize 2M --reserve 16M\n",
         "cat sys/kernel/mm/hugepages/*/nr_hugepages", "1032\n"},
        {"iommu", "update-grub\n",
         "GRUB_CMDLINE_LINUX=quiet; . etc/default/grub.d/*; echo $GRUB_CMDLINE_LINUX",
         "quiet intel_iommu=on iommu=pt\n"},
        {"vfio ens1", "modprobe vfio-pci\ndpdk-devbind.py --bind=vfio-pci 0000:3b:00.0\n",
         "ls dev/vfio", "4\n"},
        {"mlx5 ens2",
         "modprobe ib_uverbs\nmodprobe mlx5_ib\nethtool -A ens2 rx off\nethtool -A ens2 tx off\n",
         "cat nic/ens2/-Arx", "off\n"},
        {"af_xdp eth1 --queues 2",
         "ethtool -L eth1 combined 2\nethtool -G eth1 rx 4096\nip link set dev eth1 up\n",
         "cat sys/class/net/eth1/{napi*,gro*}", "2\n200000\n"},
        {"cores 2,3,10-11", "update-grub\n",
         "cat proc/irq/*/* sys/devices/system/cpu/cpu[23]/cpufreq/*; . etc/default/grub.d/*; echo "
         "$GRUB_CMDLINE_LINUX",
         "0-1,4-9,12-15\n0-1,4-9,12-15\n1\n2\nperformance\nperformance\n"
         "isolcpus=managed_irq,domain,2-3,10-11 nohz_full=2-3,10-11 rcu_nocbs=2-3,10-11 "
         "irqaffinity=0-1,4-9,12-15\n"},
    };
    make_fake_host();
    write_file("host/sys/class/net/eth1/flags", "0x1002\n");
    const char *fresh = state_of_host();
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        const char *step = text_of(TICKD_HOST " %s", cases[c].step),
                   *plan = run_ok("%s </dev/null", step);
        assert_contains(plan, "Nothing was changed");
        assert_string_equal(state_of_host(), fresh);
        assert_string_equal(take_log(), "");

        run_ok("%s --yes", step);
        assert_string_equal(take_log(), cases[c].tools);
        g_auto(GStrv) tools = g_strsplit(cases[c].tools, "\n", -1);
        for (char **tool = tools; *tool; tool++)
            assert_contains(plan, *tool);
        assert_string_equal(run_ok("cd host; %s", cases[c].look), cases[c].seen);
        assert_contains(run_ok("%s --yes", step), "Nothing to do.");
        assert_string_equal(take_log(), "");

        run_ok("%s --undo --yes", step);
        assert_string_equal(state_of_host(), fresh);
        take_log();
    }
    assert_string_equal(run_ok(TICKD_HOST " status"), "No step is in force.\n");
    assert_contains(run_ok(TICKD_HOST " cores --undo --yes"), "Nothing to do.");
}

static void no_step_touches_what_carries_a_default_route(void **state)
{
    static const char *const steps[] = {"vfio eth0",      "vfio 01:00.0", "vfio 0000:02:00.0",
                                        "af_xdp bond0.7", "af_xdp bond0", "mlx5 eth3"};
    make_fake_host();
    for (size_t s = 0; s < COUNT_OF(steps); s++)
        assert_refused(steps[s], "carries a default route");
    run_ok("mkdir host/sys/kernel/iommu_groups/4/devices/0000:01:00.0");
    assert_refused("vfio ens1", "0000:01:00.0 carries a default route");
    run_ok("ln -s ../0000:18:00.0 host/sys/bus/pci/devices/0000:02:00.0/physfn");
    assert_refused("vfio eth1", "0000:18:00.0 carries a default route");
    run_ok("rm host/usr/bin/ip");
    assert_refused("af_xdp ens2", "install the package iproute2");
    assert_string_equal(take_log(), "");
}

static void bad_input_and_failing_tools_are_explained(void **state)
{
    static const char *const cases[][2] = {
        {"hugepages 2G", "as in 0=1024"},
        {"hugepages 2=1", "no NUMA node 2"},
        {"hugepages 0=16384", "at most"},
        {"hugepages 0=1 00=2", "given twice"},
        {"vfio 99:00.0", "no network device 0000:99:00.0"},
        {"vfio eth9", "no PCI device eth9"},
        {"vfio ens2", "tickd-host mlx5"},
        {"vfio ens1 --user 'no one'", "no user no one"},
        {"mlx5 eth1", "not an mlx5"},
        {"af_xdp ../x", "takes one device"},
        {"af_xdp eth1 --queues 65", "1 to 64"},
        {"cores 0-3", "core 0"},
        {"cores 15-16", "0-15"},
        {"cores two", "as in 2-5,8"},
    };
    make_fake_host();
    const char *fresh = state_of_host();
    for (size_t c = 0; c < COUNT_OF(cases); c++)
        assert_refused(cases[c][0], cases[c][1]);
    assert_string_equal(take_log(), "");

    write_file("broken", "1");
    assert_refused("iommu", "'update-grub' failed");
    assert_refused("hugepages 0=9", "failed");
    write_file("broken", "0"); /* As dpdk-devbind.py fails to bind. */
    assert_refused("vfio eth1", "left 0000:18:00.0 with i40e");
    assert_string_equal(state_of_host(), fresh);
    assert_string_equal(run_ok(TICKD_HOST " status"), "No step is in force.\n");

    run_ok("rm broken; " TICKD_HOST " vfio ens1 --yes; mkdir -p host/proc/77/fd; "
           "ln -s /dev/vfio/4 host/proc/77/fd/9; rm "
           "host/sys/bus/pci/devices/0000:18:00.0/iommu_group");
    assert_refused("vfio 3b:00.0 --undo", "process 77 is using");
    assert_refused("vfio eth1", "tickd-host iommu");
}

static void a_changed_step_gives_back_what_it_no_longer_needs(void **state)
{
    make_fake_host();
    const char *fresh = state_of_host();
    run_ok(TICKD_HOST " cores 2-5 --yes; " TICKD_HOST " cores 5 --yes");
    assert_string_equal(
        run_ok("cd host; cat proc/irq/2[01]/* sys/devices/system/cpu/cpu2/cpufreq/*"),
        "0-4,6-15\n3\npowersave\n");
    run_ok(TICKD_HOST " cores --undo --yes");
    assert_string_equal(state_of_host(), fresh);
}

static void the_steps_are_done_again_at_boot_and_can_still_be_undone(void **state)
{
    make_fake_host();
    const char *fresh = state_of_host();
    run_ok(
        "cp -a host/{proc,sys} .; for step in 'cores 3' 'vfio ens1' 'hugepages 1=4'; do " TICKD_HOST
        " $step --yes; done");
    const char *prepared = state_of_host();
    run_ok("rm -r host/{proc,sys,dev/vfio}; mv proc sys host; "
           "sed -i s/first/earlier/ host/var/lib/tickd-host/*.json");
    run_ok(TICKD_HOST " boot --yes");
    assert_string_equal(state_of_host(), prepared);
    assert_contains(run_ok(TICKD_HOST " status"), "hugepages 1=4\ncores 3\nvfio 0000:3b:00.0");
    run_ok("for step in cores 'vfio 0000:3b:00.0' hugepages; do " TICKD_HOST
           " $step --undo --yes; done");
    assert_string_equal(state_of_host(), fresh);
}

static void a_step_that_failed_is_not_done_at_boot_unless_memory_was_fragmented(void **state)
{
    make_fake_host();
    run_ok(TICKD_HOST " cores 2 --yes; echo 1 > broken");
    assert_refused("cores 3", "failed");
    assert_refused("vfio eth1", "failed");
    run_ok("rm broken; : > tools.log; " TICKD_HOST " boot --yes");
    assert_string_equal(take_log(), "");
    assert_refused("hugepages 1=10000", "will be done at the next boot");
    assert_string_equal(run_ok(TICKD_HOST " status"), "hugepages 1=10000\ncores 2\n");
}

static void a_damaged_record_does_not_stop_the_other_steps_at_boot(void **state)
{
    static const char *const damaged[] = {"", "[]", "{\"before\": {\"Nothing x\": \"\"}}"};
    make_fake_host();
    run_ok(TICKD_HOST " mlx5 ens2 --yes");
    for (size_t d = 0; d < COUNT_OF(damaged); d++) {
        write_file("host/var/lib/tickd-host/hugepages.json", damaged[d]);
        write_file("host/nic/ens2/-Arx", "on\n");
        assert_refused("boot", "hugepages.json is damaged");
        assert_string_equal(read_file("host/nic/ens2/-Arx"), "off\n");
    }
}

static void vfio_takes_no_port_that_the_host_uses_or_could_not_open(void **state)
{
    make_fake_host();
    run_ok("mkdir -p host/sys/class/net/bond1/lower_eth1");
    write_file("host/routes", "{\"dst\":\"2001:db8::/64\",\"dev\":\"bond1\"}");
    assert_refused("vfio eth1", "the host has routes through 0000:18:00.0");
    run_ok("cd host/sys; mkdir kernel/iommu_groups/4/devices/0000:3c:00.0 bus/pci/drivers/nvme "
           "bus/pci/devices/0000:3c:00.0; ln -s ../../drivers/nvme "
           "bus/pci/devices/0000:3c:00.0/driver");
    assert_refused("vfio ens1", "shares its IOMMU group with 0000:3c:00.0 (nvme)");
    assert_string_equal(take_log(), "");
}

static void a_step_can_be_forgotten_once_its_port_has_gone_or_has_the_default_route(void **state)
{
    make_fake_host();
    run_ok("for step in 'vfio ens1' 'mlx5 ens2' 'af_xdp eth1'; do " TICKD_HOST
           " $step --yes; done; rm -r host/sys/bus/pci/devices/0000:3b:00.0 "
           "host/{nic,sys/class/net}/ens2; : > tools.log");
    run_ok(TICKD_HOST " vfio 3b:00.0 --undo --yes && " TICKD_HOST " mlx5 ens2 --undo --yes");
    write_file("host/routes", "{\"dst\":\"default\",\"dev\":\"eth1\"}");
    assert_refused("af_xdp eth1 --undo", "carries a default route");
    write_file("host/proc/sys/kernel/random/boot_id", "second");
    run_ok(TICKD_HOST " af_xdp eth1 --undo --yes");
    assert_string_equal(run_ok(TICKD_HOST " status"), "No step is in force.\n");
    assert_string_equal(take_log(), "");
}

static void others_hugepages_and_kernel_options_are_respected(void **state)
{
    make_fake_host();
    run_ok("cd host/sys/devices/system/node; mkdir node1/hugepages/hugepages-1048576kB; "
           "echo 20 > node1/hugepages/hugepages-1048576kB/nr_hugepages; "
           "echo 500 > node0/hugepages/hugepages-2048kB/nr_hugepages");
    assert_refused("hugepages 1=8000", "can spare 4505 pages");
    assert_refused("hugepages 1=8 0=100", "500 pages of node 0 are in use");
    write_file("host/etc/default/grub",
               "# iommu=off\nGRUB_CMDLINE_LINUX=\"isolcpus=6-7 intel_iommu=on amd_iommu=off\"\n");
    assert_refused("cores 2-3", "/etc/default/grub has isolcpus=6-7");
    assert_string_equal(take_log(), "");
    run_ok(TICKD_HOST " iommu --yes");
}

static void af_xdp_sets_the_queues_of_a_driver_that_counts_rx_apart(void **state)
{
    make_fake_host();
    write_file("host/nic/eth1/rx", "8\n");
    run_ok(TICKD_HOST " af_xdp eth1 --queues 2 --yes");
    assert_contains(take_log(), "ethtool -L eth1 rx 2\n");
}

static void the_clock_is_checked(void **state)
{
    make_fake_host();
    assert_contains(run_ok(TICKD_HOST " clock"), "The clock is synchronised.");
    write_file("host/synchronised", "no\n");
    assert_refused("clock", "start chrony");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_step_plans_acts_once_and_is_undone),
        scratch_test(no_step_touches_what_carries_a_default_route),
        scratch_test(bad_input_and_failing_tools_are_explained),
        scratch_test(a_changed_step_gives_back_what_it_no_longer_needs),
        scratch_test(the_steps_are_done_again_at_boot_and_can_still_be_undone),
        scratch_test(a_step_that_failed_is_not_done_at_boot_unless_memory_was_fragmented),
        scratch_test(a_damaged_record_does_not_stop_the_other_steps_at_boot),
        scratch_test(vfio_takes_no_port_that_the_host_uses_or_could_not_open),
        scratch_test(a_step_can_be_forgotten_once_its_port_has_gone_or_has_the_default_route),
        scratch_test(others_hugepages_and_kernel_options_are_respected),
        scratch_test(af_xdp_sets_the_queues_of_a_driver_that_counts_rx_apart),
        scratch_test(the_clock_is_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
