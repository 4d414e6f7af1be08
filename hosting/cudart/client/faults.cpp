// The server protects pages that a kernel or a copy may still be using. This asks it about each
// fault, and passes on those that are the program's own.
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "client.h"

namespace {

// In x86-64's flags, and in the code of a page fault.
constexpr uint64_t TRAP_FLAG = 1 << 8, BY_A_WRITE = 1 << 1, BY_A_FETCH = 1 << 4;
// One instruction may reach several pages.
constexpr int MOST_STEPPED = 32;

struct Stepped {
    uint64_t page;
    int protection;
};
thread_local Stepped stepped[MOST_STEPPED];
thread_local int stepped_count;

bool is_catching;
// What the program itself wants done with each signal.
struct sigaction programs[NSIG];

int set_action(int number, const struct sigaction *action, struct sigaction *old)
{
    static auto original = (decltype(&sigaction))dlsym(RTLD_NEXT, "sigaction");
    return original(number, action, old);
}

bool is_caught(int number)
{
    return is_catching && (number == SIGSEGV || number == SIGBUS || number == SIGTRAP);
}

void pass_on(int number, siginfo_t *information, void *context)
{
    struct sigaction action = programs[number];
    if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
        set_action(number, &action, nullptr);
        raise(number);
        return;
    }
    if (action.sa_flags & SA_RESETHAND) programs[number] = {};
    if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(number, information, context);
    else action.sa_handler(number);
}

void on_fault(int number, siginfo_t *information, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    // Otherwise it was only sent, as by raise().
    if (information->si_code > 0) {
        struct {
            uint64_t address, writes;
            // An address that is not canonical, as a device's is not, shows only in one of these.
            greg_t general[16];
        } fault = {uint64_t(information->si_addr), registers[REG_ERR] & BY_A_WRITE, {}};
        if (information->si_code != SI_KERNEL && registers[REG_ERR] & BY_A_FETCH) fault.address = 1;
        memcpy(fault.general, registers, sizeof fault.general);
        uint64_t remedy = call(FAULT, {&fault, sizeof fault});
        if (remedy == STEP) registers[REG_EFL] |= TRAP_FLAG;
        if (remedy != CRASH) return;
    }
    pass_on(number, information, context);
}

void on_trap(int number, siginfo_t *information, void *context)
{
    if (!stepped_count) return pass_on(number, information, context);
    while (stepped_count--)
        mprotect((void *)stepped[stepped_count].page, getpagesize(), stepped[stepped_count].protection);
    stepped_count = 0;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
}

} // namespace

void catch_faults()
{
    struct sigaction action = {};
    action.sa_flags = SA_SIGINFO | SA_NODEFER;
    action.sa_sigaction = on_fault;
    set_action(SIGSEGV, &action, &programs[SIGSEGV]);
    set_action(SIGBUS, &action, &programs[SIGBUS]);
    action.sa_sigaction = on_trap;
    set_action(SIGTRAP, &action, &programs[SIGTRAP]);
    is_catching = true;
}

void step_through(uint64_t page, int protection)
{
    if (stepped_count < MOST_STEPPED) stepped[stepped_count++] = {page, protection};
    mprotect((void *)page, getpagesize(), PROT_READ | PROT_WRITE);
}

// Test frameworks set handlers of their own, which must not take the place of these.
EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old) noexcept
{
    if (!is_caught(number)) return set_action(number, action, old);
    struct sigaction before = programs[number];
    if (action) programs[number] = *action;
    if (old) *old = before;
    return 0;
}

EXPORT sighandler_t signal(int number, sighandler_t handler) noexcept
{
    struct sigaction action = {}, old;
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    return sigaction(number, &action, &old) ? SIG_ERR : old.sa_handler;
}
