/* An ENGINE for SHA2-256 and RSA that pauses its job for STAND_IN_DELAY_NS in each operation, and
 * fails the operation if it is resumed too early. STAND_IN_WAIT says what the job waits on: a
 * descriptor that is `kept`, a `fresh` one each time, or `nothing`. */
#include <openssl/async.h>
#include <openssl/engine.h>
#include <openssl/rsa.h>
#include <openssl/sha.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

static const char id[] = "stand-in";
static EVP_MD *sha256;

static int wait_for_device(void) {
    ASYNC_JOB *job = ASYNC_get_current_job();
    const char *mode = getenv("STAND_IN_WAIT");
    if (!job || !mode)
        return 1;
    if (strcmp(mode, "nothing") == 0)
        return ASYNC_pause_job();

    ASYNC_WAIT_CTX *wait = ASYNC_get_wait_ctx(job);
    int timer;
    void *unused;
    if (!ASYNC_WAIT_CTX_get_fd(wait, id, &timer, &unused)) {
        timer = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
        ASYNC_WAIT_CTX_set_wait_fd(wait, id, timer, NULL, NULL);
    }
    struct itimerspec delay = {.it_value.tv_nsec = atol(getenv("STAND_IN_DELAY_NS"))};
    timerfd_settime(timer, 0, &delay, NULL);
    ASYNC_pause_job();
    uint64_t expirations;
    int answered = read(timer, &expirations, sizeof expirations) > 0;
    if (strcmp(mode, "fresh") == 0) {
        ASYNC_WAIT_CTX_clear_fd(wait, id);
        close(timer);
    }
    return answered;
}

static int begin(EVP_MD_CTX *context) { return SHA256_Init(EVP_MD_CTX_get0_md_data(context)); }

static int update(EVP_MD_CTX *context, const void *data, size_t size) {
    return SHA256_Update(EVP_MD_CTX_get0_md_data(context), data, size);
}

static int finish(EVP_MD_CTX *context, unsigned char *digest) {
    return wait_for_device() && SHA256_Final(digest, EVP_MD_CTX_get0_md_data(context));
}

static int digests(ENGINE *engine, const EVP_MD **digest, const int **nids, int nid) {
    static const int offered[] = {NID_sha256};
    if (!digest) {
        *nids = offered;
        return 1;
    }
    *digest = nid == NID_sha256 ? sha256 : NULL;
    return *digest != NULL;
}

static int sign(int size, const unsigned char *from, unsigned char *to, RSA *key, int padding) {
    if (!wait_for_device())
        return -1;
    return RSA_meth_get_priv_enc(RSA_PKCS1_OpenSSL())(size, from, to, key, padding);
}

static int bind(ENGINE *engine, const char *asked) {
    RSA_METHOD *rsa = RSA_meth_dup(RSA_PKCS1_OpenSSL());
    sha256 = EVP_MD_meth_new(NID_sha256, NID_sha256WithRSAEncryption);
    return RSA_meth_set_priv_enc(rsa, sign) && EVP_MD_meth_set_init(sha256, begin) &&
           EVP_MD_meth_set_update(sha256, update) && EVP_MD_meth_set_final(sha256, finish) &&
           EVP_MD_meth_set_result_size(sha256, SHA256_DIGEST_LENGTH) &&
           EVP_MD_meth_set_app_datasize(sha256, sizeof(SHA256_CTX)) && ENGINE_set_id(engine, id) &&
           ENGINE_set_name(engine, id) && ENGINE_set_digests(engine, digests) &&
           ENGINE_set_RSA(engine, rsa);
}

IMPLEMENT_DYNAMIC_CHECK_FN()
IMPLEMENT_DYNAMIC_BIND_FN(bind)
