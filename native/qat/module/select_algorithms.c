/* The provider's entry point: Intel's provider, offering only the algorithms asked for.
 *
 * As released it has no such setting, and it lists the default provider's other algorithms as its
 * own. Here its section of the OpenSSL configuration takes `algorithms = RSA,X25519`.
 * The other names are EC and ECDSA, which go together, SHA3-256, AES-128-GCM and AES-256-GCM. */
#include <openssl/core_dispatch.h>
#include <openssl/crypto.h>
#include <openssl/params.h>
#include <stdbool.h>
#include <string.h>

#define MOST_OFFERS 8
#define MOST_FUNCTIONS 16

OSSL_provider_init_fn qat_provider_init;

static OSSL_FUNC_provider_query_operation_fn *query_all;
static const char *wanted = "RSA,X25519";

/* By the first of an algorithm's names. */
static bool is_wanted(const char *names) {
    for (const char *rest = wanted; *rest; rest += strspn(rest, ", ")) {
        size_t length = strcspn(rest, ", ");
        if (length == strcspn(names, ":") && OPENSSL_strncasecmp(rest, names, length) == 0)
            return true;
        rest += length;
    }
    return false;
}

static bool has_offers(int operation) {
#ifdef ENABLE_QAT_HW_SHA3
    if (operation == OSSL_OP_DIGEST)
        return is_wanted("SHA3-256");
#endif
    if (operation == OSSL_OP_CIPHER)
        return is_wanted("AES-128-GCM") || is_wanted("AES-256-GCM");
    return operation == OSSL_OP_KEYMGMT || operation == OSSL_OP_KEYEXCH ||
           operation == OSSL_OP_SIGNATURE;
}

static const OSSL_ALGORITHM *query_wanted(void *context, int operation, int *no_cache) {
    static OSSL_ALGORITHM offers[OSSL_OP__HIGHEST + 1][MOST_OFFERS + 1];
    if (!has_offers(operation))
        return NULL;
    size_t kept = 0;
    for (const OSSL_ALGORITHM *offer = query_all(context, operation, no_cache);
         offer && offer->algorithm_names && kept < MOST_OFFERS; offer++)
        if (is_wanted(offer->algorithm_names))
            offers[operation][kept++] = *offer;
    return offers[operation];
}

int OSSL_provider_init(const OSSL_CORE_HANDLE *handle, const OSSL_DISPATCH *core,
                       const OSSL_DISPATCH **provider, void **context) {
    static OSSL_DISPATCH functions[MOST_FUNCTIONS + 1];
    OSSL_PARAM settings[] = {OSSL_PARAM_utf8_ptr("algorithms", &wanted, 0), OSSL_PARAM_END};
    for (const OSSL_DISPATCH *entry = core; entry->function_id; entry++)
        if (entry->function_id == OSSL_FUNC_CORE_GET_PARAMS)
            OSSL_FUNC_core_get_params(entry)(handle, settings);

    const OSSL_DISPATCH *released;
    if (!qat_provider_init(handle, core, &released, context))
        return 0;
    for (size_t n = 0; released[n].function_id && n < MOST_FUNCTIONS; n++) {
        functions[n] = released[n];
        if (released[n].function_id == OSSL_FUNC_PROVIDER_QUERY_OPERATION) {
            query_all = OSSL_FUNC_provider_query_operation(&released[n]);
            functions[n].function = (void (*)(void))query_wanted;
        }
    }
    *provider = functions;
    return 1;
}
