/* Replacing function pointers. Entry points are compiled in, so no code is made at run time. */
#include "trace.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PARAMETERS                                                                                 \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l
// clang-format off
#define TIMES_16(M, high) \
    M(high##0) M(high##1) M(high##2) M(high##3) M(high##4) M(high##5) M(high##6) M(high##7) \
    M(high##8) M(high##9) M(high##a) M(high##b) M(high##c) M(high##d) M(high##e) M(high##f)
#define TIMES_256(M) \
    TIMES_16(M, 0x0) TIMES_16(M, 0x1) TIMES_16(M, 0x2) TIMES_16(M, 0x3) \
    TIMES_16(M, 0x4) TIMES_16(M, 0x5) TIMES_16(M, 0x6) TIMES_16(M, 0x7) \
    TIMES_16(M, 0x8) TIMES_16(M, 0x9) TIMES_16(M, 0xa) TIMES_16(M, 0xb) \
    TIMES_16(M, 0xc) TIMES_16(M, 0xd) TIMES_16(M, 0xe) TIMES_16(M, 0xf)
// clang-format on
#define DEFINE_ENTRY(n)                                                                            \
    static word entry_##n(PARAMETERS) {                                                            \
        return hooks[n].handle(&hooks[n], (word[]){a, b, c, d, e, f, g, h, i, j, k, l});           \
    }
#define LIST_ENTRY(n) entry_##n,

static struct hook hooks[256];
static size_t hooks_used;
static pthread_mutex_t hooks_lock = PTHREAD_MUTEX_INITIALIZER;
TIMES_256(DEFINE_ENTRY)
static void *const entries[] = {TIMES_256(LIST_ENTRY)};

static bool same_text(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

static void *find_entry(const struct hook *hook) {
    for (size_t n = 0; n < hooks_used; n++) {
        bool same = hooks[n].original == hook->original && hooks[n].handle == hook->handle &&
                    same_text(hooks[n].name, hook->name) && same_text(hooks[n].via, hook->via);
        if (same || entries[n] == hook->original)
            return entries[n];
    }
    return NULL;
}

void *hook_function(struct hook hook) {
    if (!hook.original)
        return NULL;
    pthread_mutex_lock(&hooks_lock);
    void *entry = find_entry(&hook);
    if (!entry) {
        /* Going on with a performer unwatched would credit its work to someone else. */
        if (hooks_used == COUNT(hooks)) {
            fputs("tlslab trace: too many functions to watch; load fewer providers\n", stderr);
            _exit(1);
        }
        hook.name = hook.name ? strdup(hook.name) : NULL;
        hook.via = hook.via ? strdup(hook.via) : NULL;
        hooks[hooks_used] = hook;
        entry = entries[hooks_used++];
    }
    pthread_mutex_unlock(&hooks_lock);
    return entry;
}

word call_original(const struct hook *hook, const word *args) {
    word (*original)(PARAMETERS) = hook->original;
    return original(args[0], args[1], args[2], args[3], args[4], args[5], args[6], args[7], args[8],
                    args[9], args[10], args[11]);
}

static word dynamic_entry(const struct link_map *map, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    return 0;
}

/* Redirects one library's calls to `symbol`, by way of its global offset table. */
void hook_import(void *library, const char *symbol, handler *handle) {
    static const ElfW(Sxword) tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    struct link_map *map;
    void *original = dlsym(RTLD_DEFAULT, symbol);
    if (!original)
        original = dlsym(library, symbol);
    if (!original || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return;

    const ElfW(Sym) *symbols = (void *)dynamic_entry(map, DT_SYMTAB);
    const char *names = (void *)dynamic_entry(map, DT_STRTAB);
    for (size_t t = 0; t < COUNT(tables); t++) {
        const ElfW(Rela) *relocations = (void *)dynamic_entry(map, tables[t][0]);
        size_t count = dynamic_entry(map, tables[t][1]) / sizeof *relocations;
        for (const ElfW(Rela) *r = relocations; r < relocations + count; r++) {
            word type = ELF64_R_TYPE(r->r_info);
            if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
                strcmp(names + symbols[ELF64_R_SYM(r->r_info)].st_name, symbol) != 0)
                continue;
            void **slot = (void **)(map->l_addr + r->r_offset);
            make_writable(slot, sizeof *slot);
            *slot = hook_function((struct hook){original, handle, symbol, NULL});
        }
    }
}

/* Tables of pointers never share a page with code, so no page loses its right to execute. */
void make_writable(const void *address, size_t size) {
    word page = (word)address & -(word)sysconf(_SC_PAGESIZE);
    if (mprotect((void *)page, (word)address + size - page, PROT_READ | PROT_WRITE) != 0) {
        perror("tlslab trace: cannot replace a function pointer");
        _exit(1);
    }
}
