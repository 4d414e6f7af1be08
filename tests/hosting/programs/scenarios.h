// A program of scenarios, of which its first argument picks one. `faulty` is true if it has a second.
#include <map>
#include <string>
#include <vector>

static bool faulty;
static std::map<std::string, void (*)()> scenarios;

#define SCENARIO(name) \
    void name();       \
    static bool has_##name = scenarios.emplace(#name, name).second; \
    void name()
#define EXPECT(condition) ((condition) || (printf("line %d: %s\n", __LINE__, #condition), exit(9), 0))
#define OK(call) EXPECT((call) == 0)

template <class T> T *on_device(const std::vector<T> &values)
{
    T *pointer;
    OK(cudaMalloc(&pointer, values.size() * sizeof(T)));
    OK(cudaMemcpy(pointer, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return pointer;
}

template <class T> std::vector<T> on_host(const T *pointer, size_t count)
{
    std::vector<T> values(count);
    OK(cudaMemcpy(values.data(), pointer, count * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
}

int main(int count, char **words)
{
    faulty = count > 2;
    scenarios.at(words[1])();
}
