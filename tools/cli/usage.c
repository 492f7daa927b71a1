#include "tools/cli/cli.h"

void print_usage(FILE *stream)
{
    (void)fputs(
        "Usage: agentguard [run] [OPTIONS] [--] COMMAND...    run it in a sandbox\n"
        "       agentguard trace [-o LOG] [--] COMMAND...     enforce nothing; show what it "
        "touches\n"
        "       agentguard learn -o POLICY [--] COMMAND...    enforce nothing; write its policy\n"
        "       agentguard learn -o POLICY --from LOG...      the same from earlier runs' logs\n"
        "       agentguard report [--json | --html] [LOG]     what a run did; default: the last\n"
        "       agentguard why [OPTIONS] read|write|net|run TARGET\n"
        "       agentguard allow read|write|net|run TARGET    add a rule for this project\n"
        "       agentguard config show|check|init|trust [OPTIONS]\n"
        "       agentguard config import FILE                 convert Fence or sandbox-runtime\n"
        "       agentguard doctor [--json]                    try each promise on this machine\n"
        "\n"
        "Options:\n"
        "  -p, --policy FILE                  add a policy file\n"
        "  -t, --preset NAME                  code (default), strict, none, or an agent's\n"
        "      --allow-read, --deny-read PATH\n"
        "      --allow-write, --deny-write PATH\n"
        "      --allow-net, --deny-net HOST[:PORT]\n"
        "      --allow-listen ADDRESS:PORT\n"
        "      --allow-run, --deny-run COMMAND\n"
        "      --allow-env, --deny-env NAME\n"
        "      --log FILE                     record every access, not only denials\n"
        "      --worktree[=NAME]              work in a disposable checkout, on its own branch\n"
        "      --best-effort                  run even where the kernel can enforce nothing\n"
        "  -q, --quiet                        no notices, denial lines or summary\n"
        "  -h, --help     -V, --version\n"
        "\n"
        "Or: LD_PRELOAD=libagentguard.so COMMAND..., with AGENTGUARD_POLICY, AGENTGUARD_MODE,\n"
        "AGENTGUARD_LOG, AGENTGUARD_OUTPUT and AGENTGUARD_BEST_EFFORT.\n"
        "\n"
        "Exit status: the command's own; 125 agentguard failed and the command did not run;\n"
        "126 it is denied or not executable; 127 it was not found.\n",
        stream);
}
