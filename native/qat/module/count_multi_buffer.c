/* Counts the lanes of each eight-lane batch that held a request and succeeded. */
#include "counters.h"

#include <crypto_mb/ec_nistp256.h>
#include <crypto_mb/ec_nistp384.h>
#include <crypto_mb/rsa.h>
#include <crypto_mb/x25519.h>

#define LANES 8

__typeof__(mbx_rsa_private_crt_ssl_mb8) __real_mbx_rsa_private_crt_ssl_mb8;
__typeof__(mbx_x25519_mb8) __real_mbx_x25519_mb8;
__typeof__(mbx_nistp256_ecdsa_sign_ssl_mb8) __real_mbx_nistp256_ecdsa_sign_ssl_mb8;
__typeof__(mbx_nistp384_ecdsa_sign_ssl_mb8) __real_mbx_nistp384_ecdsa_sign_ssl_mb8;

static mbx_status count_lanes(enum algorithm algorithm, int8u *const outputs[LANES],
                              mbx_status status) {
    uint64_t succeeded = 0;
    for (int lane = 0; lane < LANES; lane++)
        succeeded += outputs[lane] && MBX_GET_STS(status, lane) == MBX_STATUS_OK;
    count_call(MULTI_BUFFER, algorithm, succeeded);
    return status;
}

mbx_status __wrap_mbx_rsa_private_crt_ssl_mb8(const int8u *const from[LANES],
                                              int8u *const to[LANES], const BIGNUM *const p[LANES],
                                              const BIGNUM *const q[LANES],
                                              const BIGNUM *const dp[LANES],
                                              const BIGNUM *const dq[LANES],
                                              const BIGNUM *const iq[LANES], int bits) {
    return count_lanes(rsa_of_size(bits), to,
                       __real_mbx_rsa_private_crt_ssl_mb8(from, to, p, q, dp, dq, iq, bits));
}

mbx_status __wrap_mbx_x25519_mb8(int8u *const secrets[LANES], const int8u *const keys[LANES],
                                 const int8u *const peers[LANES]) {
    return count_lanes(X25519_DERIVE, secrets, __real_mbx_x25519_mb8(secrets, keys, peers));
}

mbx_status __wrap_mbx_nistp256_ecdsa_sign_ssl_mb8(int8u *r[LANES], int8u *s[LANES],
                                                  const int8u *const digests[LANES],
                                                  const BIGNUM *const nonces[LANES],
                                                  const BIGNUM *const keys[LANES], int8u *scratch) {
    return count_lanes(
        ECDSA_P256, r,
        __real_mbx_nistp256_ecdsa_sign_ssl_mb8(r, s, digests, nonces, keys, scratch));
}

mbx_status __wrap_mbx_nistp384_ecdsa_sign_ssl_mb8(int8u *r[LANES], int8u *s[LANES],
                                                  const int8u *const digests[LANES],
                                                  const BIGNUM *const nonces[LANES],
                                                  const BIGNUM *const keys[LANES], int8u *scratch) {
    return count_lanes(
        ECDSA_P384, r,
        __real_mbx_nistp384_ecdsa_sign_ssl_mb8(r, s, digests, nonces, keys, scratch));
}
