/* One spelling for each algorithm, whichever provider holds the key. */
#include "trace.h"

#include <ctype.h>
#include <openssl/ec.h>
#include <openssl/objects.h>
#include <stdio.h>
#include <string.h>

/* Prefixes are matched in lower case, with punctuation removed. */
struct spelling {
    const char *prefix, *name;
};
static const struct spelling families[] = {
    {"mlkem", "ML-KEM-"}, {"mldsa", "ML-DSA-"}, {"falcon", "Falcon-"}};
static const struct spelling classical_halves[] = {
    {"x25519", "X25519"},       {"x448", "X448"},      {"secp256r1", "ECDH-P256"},
    {"secp384r1", "ECDH-P384"}, {"p256", "ECDH-P256"}, {"p384", "ECDH-P384"},
    {"p521", "ECDH-P521"}};

static const char *after(const char *text, const char *prefix);
static bool name_family(const char *plain, char *name);
static void name_curve(const EVP_PKEY *key, enum work work, char *name);

void name_algorithms(const EVP_PKEY *key, enum work work, char names[WORK_KINDS][NAME_SIZE]) {
    memset(names, 0, WORK_KINDS * NAME_SIZE);
    const char *type = key ? EVP_PKEY_get0_type_name(key) : NULL;
    if (!type)
        type = "unknown";
    char plain[NAME_SIZE] = "";
    for (size_t from = 0, to = 0; type[from] && to < NAME_SIZE - 1; from++)
        if (isalnum((unsigned char)type[from]))
            plain[to++] = tolower((unsigned char)type[from]);

    for (size_t n = 0; work == ENCAPSULATE && n < COUNT(classical_halves); n++) {
        const char *rest = after(plain, classical_halves[n].prefix);
        if (rest && name_family(rest, names[ENCAPSULATE])) {
            strcpy(names[DERIVE], classical_halves[n].name);
            return;
        }
    }
    if (key && (EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "RSA-PSS")))
        snprintf(names[work], NAME_SIZE, "RSA-%d", EVP_PKEY_get_bits(key));
    else if (key && EVP_PKEY_is_a(key, "EC"))
        name_curve(key, work, names[work]);
    else if (!name_family(plain, names[work]))
        snprintf(names[work], NAME_SIZE, "%s", type);
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool name_family(const char *plain, char *name) {
    for (size_t n = 0; n < COUNT(families); n++) {
        const char *level = after(plain, families[n].prefix);
        if (level && *level && strspn(level, "0123456789") == strlen(level)) {
            snprintf(name, NAME_SIZE, "%s%.8s", families[n].name, level);
            return true;
        }
    }
    return false;
}

static void name_curve(const EVP_PKEY *key, enum work work, char *name) {
    const char *use = work == SIGN ? "ECDSA" : "ECDH";
    char curve[NAME_SIZE / 2] = "unknown";
    EVP_PKEY_get_group_name(key, curve, sizeof curve, NULL);
    const char *nist = EC_curve_nid2nist(OBJ_txt2nid(curve));
    if (nist)
        snprintf(name, NAME_SIZE, "%s-%c%s", use, nist[0], nist + strlen("P-"));
    else
        snprintf(name, NAME_SIZE, "%s-%s", use, curve);
}
