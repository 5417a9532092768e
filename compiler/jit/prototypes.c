#include "compiler/jit/prototypes.h"

#include "lang/ast.h"

#include <stdlib.h>
#include <string.h>

#define ANSWER_PREFIX "tilec_prototype_of_"

static const struct {
    const char *spelling;
    c_type type;
} spellings[] = {
    {"bool", C_BOOL},
    {"char", C_INTEGER_8},
    {"signed char", C_INTEGER_8},
    {"unsigned char", C_INTEGER_8},
    {"short", C_INTEGER_16},
    {"unsigned short", C_INTEGER_16},
    {"int", C_INTEGER_32},
    {"unsigned", C_INTEGER_32},
    {"long", C_INTEGER_64},
    {"unsigned long", C_INTEGER_64},
    {"long long", C_INTEGER_64},
    {"unsigned long long", C_INTEGER_64},
    {"float", C_FLOAT},
    {"double", C_DOUBLE},
};

static void write_classifier(text_buffer *out)
{
    text_printf(out, "\n\nnamespace tilec_probe {\n");
    text_printf(out, "template <class T> struct kind { enum { value = %d }; };\n", C_OTHER);
    text_printf(out, "template <class T> struct kind<T *> { enum { value = %d }; };\n", C_POINTER);
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        text_printf(out, "template <> struct kind<%s> { enum { value = %d }; };\n",
                    spellings[i].spelling, spellings[i].type);
    }
    text_printf(out, "template <class... T> struct answer {\n"
                     "    unsigned char kinds[sizeof...(T)] = {kind<T>::value...};\n"
                     "};\n"
                     "struct reader {\n"
                     "    template <class R, class... P>\n"
                     "    static __device__ answer<R, P...> read(R (*)(P...));\n"
                     "};\n"
                     "}\n"
                     "namespace tilec_absent {}\n"
                     "using namespace tilec_absent;\n");
}

// `::name` looks in `tilec_absent` only if the file has no such name. If it is then no function, or
// is overloaded, the first template drops out, and the answer is a plain `char`.
static void write_probe(text_buffer *out, const char *name)
{
    text_printf(out, "namespace tilec_absent { extern int %s; }\n", name);
    text_printf(out, "template <class R> __device__ decltype(R::read(&::%s)) tilec_ask_%s(int);\n",
                name, name);
    text_printf(out, "template <class R> __device__ char tilec_ask_%s(...);\n", name);
    text_printf(out,
                "__device__ decltype(tilec_ask_%s<tilec_probe::reader>(0)) " ANSWER_PREFIX "%s;\n",
                name, name);
}

const char *prototypes_write_probes(arena *memory, const ast_program *program)
{
    text_buffer out = {.memory = memory};
    write_classifier(&out);
    for (int i = 0; i < program->module_count; i++) {
        const ast_module *module = program->modules[i];
        for (int j = 0; j < module->item_count; j++) {
            const ast_item *item = module->items[j];
            if (item->kind != ITEM_EXTERN) {
                continue;
            }
            // Several files may declare one function.
            const char *answer = arena_printf(memory, ANSWER_PREFIX "%s;", item->name->text);
            if (!memmem(out.data, out.length, answer, strlen(answer))) {
                write_probe(&out, item->name->text);
            }
        }
    }
    return text_string(&out);
}

// Reads `name[3] = {7, 7, 5};`. A variable with no such list gives no types.
static c_prototype read_answer(arena *memory, const char *text)
{
    c_prototype answer = {.name = arena_string(memory, text, strcspn(text, "[ ;\n"))};
    text += strcspn(text, "{;\n");
    while (*text == '{' || *text == ',') {
        char *end = NULL;
        c_type type = (c_type)strtol(text + 1, &end, 10);
        ARENA_PUSH(memory, answer.types, answer.type_count, type);
        text = end;
    }
    return answer;
}

void prototypes_read(arena *memory, linked_code *code)
{
    for (const char *at = code->data; (at = strstr(at, " " ANSWER_PREFIX));) {
        at += strlen(" " ANSWER_PREFIX);
        c_prototype answer = read_answer(memory, at);
        if (answer.type_count) {
            ARENA_PUSH(memory, code->prototypes, code->prototype_count, answer);
        }
    }
}
