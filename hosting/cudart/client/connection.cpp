// Calls to the server, and the requests that it makes during one.
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "client.h"

namespace {

enum Request : uint64_t {
    RETURN,
    READ,
    WRITE,
    PROBE,
    KEEP_TEXT,
    PRINT,
    LAYOUT,
    CALL,
    MAP_NEW,
    SHARE,
    UNSHARE,
    PROTECT,
    STEP_THROUGH,
    STOP,
};

struct Header {
    uint32_t message, thread;
    uint64_t stack, size;
};

constexpr int UNCHECKED_EXIT = 3, DEEPEST_STACK = 48;

// A fault or a callback makes a call within a call.
pthread_mutex_t turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
int server = -1;
bool is_forked_after_use;
// Never destroyed, as a program's own destructors make calls.
std::string &untold = *new std::string;

char input[1 << 12];
size_t input_start, input_end;

// Set where the server is a thread of this very process, which is a Python.
struct {
    int (*connect)();
    int (*has_gil)();
    void *(*give_up_gil)();
    void (*take_gil)(void *);
} python;
// The thread whose call is being served.
pthread_t caller;

struct Turn {
    int saved_errno = errno;
    void *python_thread = python.connect && python.has_gil() ? python.give_up_gil() : nullptr;
    Turn() { pthread_mutex_lock(&turn); }
    ~Turn()
    {
        pthread_mutex_unlock(&turn);
        if (python_thread) python.take_gil(python_thread);
        errno = saved_errno;
    }
};

[[noreturn]] void stop(const char *reason)
{
    if (reason) fprintf(stderr, "%s: %s\n", program_invocation_short_name, reason);
    fflush(nullptr);
    _exit(UNCHECKED_EXIT);
}

void check_transfer(ssize_t count)
{
    if (count > 0 || (count < 0 && errno == EINTR)) return;
    // A card's runtime crashes too, given a pointer to memory that it may not use.
    if (count < 0 && errno == EFAULT) raise(SIGSEGV);
    stop("gputool has ended, so the program cannot go on.");
}

void send_all(iovec *parts, size_t count)
{
    while (count) {
        msghdr message = {};
        message.msg_iov = parts;
        message.msg_iovlen = count;
        ssize_t sent = sendmsg(server, &message, MSG_NOSIGNAL);
        check_transfer(sent);
        for (size_t left = std::max<ssize_t>(sent, 0); count; ++parts, --count) {
            if (left < parts->iov_len) {
                *parts = {(char *)parts->iov_base + left, parts->iov_len - left};
                break;
            }
            left -= parts->iov_len;
        }
    }
}

void answer(uint64_t value, Bytes data = {})
{
    iovec parts[] = {{&value, sizeof value}, {(void *)data.start, data.size}};
    send_all(parts, 2);
}

void receive(void *target, size_t size)
{
    for (char *next = (char *)target, *end = next + size; next < end;) {
        if (input_start == input_end) {
            bool is_large = size_t(end - next) >= sizeof input;
            ssize_t count = recv(server, is_large ? next : input, is_large ? end - next : sizeof input, 0);
            check_transfer(count);
            if (count < 0) continue;
            if (is_large) next += count;
            else input_start = 0, input_end = count;
        }
        size_t count = std::min<size_t>(end - next, input_end - input_start);
        memcpy(next, input + input_start, count);
        next += count, input_start += count;
    }
}

bool is_mapped(uint64_t start, uint64_t size)
{
    uint64_t page = start & -uint64_t(getpagesize());
    return start + size >= start && !msync((void *)page, start + size - page, MS_ASYNC);
}

uint64_t serve()
{
    for (;;) {
        struct {
            Request request;
            uint64_t first, second, third, fourth;
        } asked;
        receive(&asked, sizeof asked);
        void *address = (void *)asked.first;
        uint64_t size = asked.second;
        switch (asked.request) {
        case RETURN: return asked.first;
        case READ: is_mapped(asked.first, size) ? answer(1, {address, size}) : answer(0); break;
        case WRITE: receive(address, size); break;
        case PROBE: answer(is_mapped(asked.first, size)); break;
        case KEEP_TEXT: {
            void *text = calloc(size + 1, 1);
            receive(text, size);
            answer(uint64_t(text));
            break;
        }
        case PRINT: {
            std::string text(size, 0);
            receive(text.data(), size);
            fwrite(text.data(), 1, size, stdout);
            break;
        }
        case LAYOUT: {
            std::vector<uint32_t> layout(size / sizeof(uint32_t));
            receive(layout.data(), size);
            set_layout(asked.first, layout.data(), layout.size() / 2);
            break;
        }
        case CALL: {
            ((void (*)(uint64_t, uint64_t, uint64_t))address)(asked.second, asked.third, asked.fourth);
            Header returned = {CALLBACK_RETURNED, 0, 0, 0};
            iovec part = {&returned, sizeof returned};
            send_all(&part, 1);
            break;
        }
        case MAP_NEW: answer(map_new(size)); break;
        case SHARE: answer(share(asked.first, size)); break;
        case UNSHARE: unshare(asked.first, size), answer(0); break;
        case PROTECT:
            if (mprotect(address, size, asked.third) && errno == ENOMEM && is_mapped(asked.first, size))
                stop("it has more pinned or managed allocations in use than gputool can guard.");
            break;
        case STEP_THROUGH: step_through(asked.first, asked.second); break;
        case STOP: stop(nullptr);
        }
    }
}

void start_afresh_after_fork()
{
    turn = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    close(server);
    server = -1;
    input_start = input_end = 0;
    is_forked_after_use = true;
    unshare_after_fork();
}

// The greeting is a letter, and it carries the memory file.
void greet()
{
    char greeting = is_forked_after_use ? 'F' : 'P';
    iovec part = {&greeting, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr message = {nullptr, 0, &part, 1, control, sizeof control, 0};
    cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    *(int *)CMSG_DATA(rights) = memory_file();
    check_transfer(sendmsg(server, &message, MSG_NOSIGNAL));
}

void connect_to_supervisor()
{
    const char *name = getenv("GPUTOOL_RUN");
    sockaddr_un address = {AF_UNIX, {}};
    size_t length = name ? strnlen(name, sizeof address.sun_path - 1) : 0;
    // An abstract socket, which leaves no file.
    if (name) memcpy(address.sun_path + 1, name, length);
    server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!name || connect(server, (sockaddr *)&address, offsetof(sockaddr_un, sun_path) + 1 + length))
        stop("this program was built for gputool's emulator, and runs only under `gputool run`. "
             "To run it on a card, clean its build and build it again.");
    greet();
}

void connect_to_server()
{
    if (!python.connect) connect_to_supervisor();
    else if (is_forked_after_use) stop("CUDA cannot be used in a forked subprocess.");
    else if ((server = python.connect()) <= 0) stop("gputool's emulator did not start.");
    if (is_forked_after_use) return;
    pthread_atfork(nullptr, nullptr, start_afresh_after_fork);
    catch_faults();
}

// A line for each frame: the offset of its call in a file, and that file's name, unless it is the
// program's own. It takes no memory from the heap, which may be what has crashed.
void send_stack(uint64_t id, void *const *frames, int depth)
{
    static char text[1 << 16];
    size_t size = 0;
    for (int i = 0; i < depth; ++i) {
        Dl_info found;
        link_map *file;
        if (!dladdr1(frames[i], &found, (void **)&file, RTLD_DL_LINKMAP)) continue;
        uint64_t offset = uint64_t(frames[i]) - file->l_addr;
        size += snprintf(text + size, sizeof text - size, "%lx %.1024s\n", offset, file->l_name);
    }
    Header header = {STACK, 0, id, size};
    iovec parts[] = {{&header, sizeof header}, {text, size}};
    send_all(parts, 2);
}

// The server is sent each call stack once, and then knows it by its hash.
uint64_t current_stack()
{
    static uint64_t sent[1 << 12];
    void *frames[DEEPEST_STACK];
    int depth = backtrace(frames, DEEPEST_STACK);
    uint64_t id = is_forked_after_use;
    for (int i = 0; i < depth; ++i) id = (id ^ id >> 31 ^ uint64_t(frames[i])) * 0x9e3779b97f4a7c15;
    uint64_t &known = sent[id >> 52];
    if (known != id) send_stack(known = id, frames, depth);
    return id;
}

__attribute__((destructor)) void say_goodbye()
{
    // Another thread may be in a launch that never ends.
    if (server < 0 || python.connect || pthread_mutex_trylock(&turn)) return;
    Header header = {EXIT, 0, 0, 0};
    send(server, &header, sizeof header, MSG_NOSIGNAL);
    pthread_mutex_unlock(&turn);
}

} // namespace

// ---- For hosting/python/session.py
EXPORT void gputool_serve_within(int (*connect)(), int (*has_gil)(), void *(*give_up_gil)(), void (*take_gil)(void *))
{
    python = {connect, has_gil, give_up_gil, take_gil};
}
EXPORT int gputool_memory_file() { return memory_file(); }
EXPORT pthread_t gputool_caller() { return caller; }
EXPORT void gputool_lock() { pthread_mutex_lock(&turn); }
EXPORT void gputool_unlock() { pthread_mutex_unlock(&turn); }

void tell(uint32_t message, Bytes first, Bytes second)
{
    Turn held;
    Header header = {message, 0, 0, first.size + second.size};
    untold.append((const char *)&header, sizeof header);
    untold.append((const char *)first.start, first.size).append((const char *)second.start, second.size);
}

uint64_t call(uint32_t message, Bytes first, Bytes second)
{
    static uint32_t threads;
    static thread_local uint32_t thread;
    Turn held;
    if (server < 0) connect_to_server();
    if (!thread) thread = ++threads;
    caller = pthread_self();
    Header header = {message, thread, current_stack(), first.size + second.size};
    iovec parts[] = {
        {untold.data(), untold.size()},
        {&header, sizeof header},
        {(void *)first.start, first.size},
        {(void *)second.start, second.size},
    };
    send_all(parts, 4);
    untold.clear();
    return serve();
}
