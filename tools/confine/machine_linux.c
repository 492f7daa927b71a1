#include "tools/confine/machine.h"

#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

void machine_inspect(struct machine *machine)
{
    const long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, 1);
    *machine = (struct machine){.landlock_abi = abi > 0 ? (int)abi : 0, .has_helper = true};
    machine->floor = abi > 0 ? "Landlock" : NULL;
}
