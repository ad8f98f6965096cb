/* Preloaded, it spoils the function FAULT_IN once FAULT_AFTER calls have gone well. FAULT is
 * `idle` (claims success and does nothing), `refuse`, `hang` or `crash`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* None of the functions takes more arguments, and all are integers or pointers. */
#define PARAMETERS uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f
#define FAULTY(name)                                                                               \
    int name(PARAMETERS) {                                                                         \
        static atomic_long calls;                                                                  \
        int (*real)(PARAMETERS) = dlsym(RTLD_NEXT, #name);                                         \
        return is_due(#name, &calls) ? misbehave() : real(a, b, c, d, e, f);                       \
    }

static int is_due(const char *function, atomic_long *calls) {
    return strcmp(getenv("FAULT_IN"), function) == 0 && (*calls)++ >= atol(getenv("FAULT_AFTER"));
}

static int misbehave(void) {
    const char *fault = getenv("FAULT");
    if (strcmp(fault, "crash") == 0)
        raise(SIGKILL);
    while (strcmp(fault, "hang") == 0)
        pause();
    return strcmp(fault, "idle") == 0;
}

FAULTY(EVP_PKEY_sign)
FAULTY(EVP_PKEY_verify)
FAULTY(EVP_DigestSign)
FAULTY(EVP_DigestVerify)
FAULTY(EVP_PKEY_derive)
FAULTY(EVP_PKEY_encapsulate)
FAULTY(EVP_PKEY_decapsulate)
FAULTY(EVP_Digest)
FAULTY(EVP_EncryptUpdate)
