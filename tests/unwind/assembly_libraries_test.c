/* Samples libraries that are full of hand-written assembly, from a profiling signal. Every walk has
 * to begin with all the frames that glibc's backtrace(3) finds. Only rules count here, not guesses.
 */
#include "tests/unwind/walks.h"

#include <execinfo.h>
#include <gmp.h>
#include <openssl/bn.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t samples, equal, longer, shorter, glibc_crashed;
static void *oldest_pc;
static sigjmp_buf out_of_glibc;

static void leave_glibc(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    (void)context;
    siglongjmp(out_of_glibc, 1);
}

static size_t walk_by_rules(void *context, void **pcs) {
    ju_cursor cursor;
    ju_cursor_init_context(&cursor, context);
    size_t count = 0;
    do
        pcs[count++] = (void *)(uintptr_t)frame_of(&cursor).pc;
    while (count < MOST_FRAMES && ju_step(&cursor) == JU_OK);
    return count;
}

/* Where a library's rules are wrong, glibc lists one last word that is no code at all. */
static bool is_code(void *pc) {
    return ju_symbolize(ju_return_pc(pc), &(ju_symbol){0}, (char[1]){0}, 1) == JU_OK;
}

static void compare_walks(void *context) {
    void *ours[MOST_FRAMES];
    void *theirs[MOST_FRAMES];
    size_t count = walk_by_rules(context, ours);
    size_t end = (size_t)backtrace(theirs, MOST_FRAMES);
    size_t first = 0;
    while (first < end && theirs[first] != ours[0])
        first++;
    size_t their_count = end - first - (theirs[end - 1] != oldest_pc && !is_code(theirs[end - 1]));
    if (count < their_count || memcmp(ours, theirs + first, their_count * sizeof *ours) != 0) {
        if (shorter++ < 3) {
            ju_print_backtrace(STDERR_FILENO, ours, count, true);
            ju_print_backtrace(STDERR_FILENO, theirs + first, end - first, true);
        }
    } else if (ours[count - 1] == theirs[end - 1]) {
        equal = equal + 1;
    } else {
        longer = longer + (count > their_count);
    }
}

/* glibc's walk follows wrong rules into a crash, which ours must never do. */
static void take_sample(int signal, siginfo_t *info, void *context) {
    (void)signal;
    (void)info;
    void *pcs[MOST_FRAMES];
    samples = samples + 1;
    ju_backtrace_context(context, pcs, MOST_FRAMES, NULL);
    struct sigaction before;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = leave_glibc, .sa_flags = SA_SIGINFO},
              &before);
    if (sigsetjmp(out_of_glibc, true))
        glibc_crashed = glibc_crashed + 1;
    else
        compare_walks(context);
    sigaction(SIGSEGV, &before, NULL);
}

static void sample(void (*work)(void)) {
    const char *setting = getenv("JU_TEST_SAMPLES");
    long wanted = setting ? strtol(setting, NULL, 10) : 2000;
    void *pcs[MOST_FRAMES];
    oldest_pc = pcs[backtrace(pcs, MOST_FRAMES) - 1]; /* The first call loads libgcc. */
    work();                                           /* And this one sets the library up. */
    samples = equal = longer = shorter = glibc_crashed = 0;
    handle_signal(SIGPROF, take_sample, SA_RESTART);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    assert_int_equal(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    assert_int_equal(timer_settime(timer, 0, &(struct itimerspec){{0, 200000}, {0, 200000}}, NULL),
                     0);
    while (samples < wanted)
        work();
    timer_delete(timer);
    print_message("%d samples: %d equal, %d longer, %d shorter; glibc crashed in %d\n", samples,
                  equal, longer, shorter, glibc_crashed);
    assert_int_equal(shorter, 0);
    assert_true(equal > samples / 4);
}

static unsigned char input[1 << 15];
static unsigned char output[sizeof input + EVP_MAX_BLOCK_LENGTH];

static void hash_and_encrypt(void) {
    const EVP_MD *digests[] = {EVP_md5(), EVP_sha1(), EVP_sha256(), EVP_sha512(), EVP_sha3_256()};
    for (size_t i = 0; i < sizeof digests / sizeof(const EVP_MD *); i++)
        assert_true(EVP_Digest(input, sizeof input, output, NULL, digests[i], NULL));
    const EVP_CIPHER *ciphers[] = {EVP_aes_128_cbc(), EVP_aes_256_gcm(), EVP_aes_128_ctr(),
                                   EVP_chacha20_poly1305(), EVP_camellia_128_cbc()};
    for (size_t i = 0; i < sizeof ciphers / sizeof(const EVP_CIPHER *); i++) {
        int size;
        EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
        assert_true(EVP_EncryptInit(cipher, ciphers[i], input, input));
        assert_true(EVP_EncryptUpdate(cipher, output, &size, input, sizeof input));
        EVP_CIPHER_CTX_free(cipher);
    }
}

static void exponentiate_and_make_keys(void) {
    BN_CTX *context = BN_CTX_new();
    BIGNUM *modulus = BN_new();
    BIGNUM *number = BN_new();
    for (int bits = 512; bits <= 2048; bits += 512) {
        assert_true(BN_rand(modulus, bits, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ODD));
        assert_true(BN_rand_range(number, modulus));
        assert_true(BN_mod_exp_mont_consttime(number, number, modulus, modulus, context, NULL));
    }
    BN_free(number);
    BN_free(modulus);
    BN_CTX_free(context);
    EVP_PKEY_free(EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"));
    EVP_PKEY_free(EVP_PKEY_Q_keygen(NULL, NULL, "X25519"));
}

static void multiply_and_divide(void) {
    mpz_t a;
    mpz_t b;
    mpz_inits(a, b, NULL);
    mpz_fac_ui(a, 5000);
    mpz_fib_ui(b, 30000);
    mpz_tdiv_q(a, a, b);
    mpz_gcd(a, a, b);
    mpz_sqrt(b, b);
    mpz_clears(a, b, NULL);
}

static void scan_strings(void) {
    static volatile size_t sum;
    static char *volatile text = (char *)input;
    static char *volatile copy = (char *)output;
    for (size_t size = 2; size < sizeof input; size += size / 2) {
        memset(text, 'a', size);
        text[size] = '\0';
        memmove(copy, text, size + 1);
        sum = sum + strlen(text) + strspn(text, "abc") + strcspn(text, "xyz");
        sum = sum + !strcmp(text, copy) + !strcasecmp(text, copy) + !memcmp(text, copy, size);
        sum = sum + !strchr(text, 'b') + !strrchr(text, 'b') + !strstr(text, "ab");
    }
}

TEST(libcrypto_digests_and_ciphers) {
    sample(hash_and_encrypt);
}

TEST(libcrypto_big_numbers) {
    sample(exponentiate_and_make_keys);
}

TEST(libgmp) {
    sample(multiply_and_divide);
}

TEST(libc_string_functions) {
    sample(scan_strings);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(libcrypto_digests_and_ciphers),
        cmocka_unit_test(libcrypto_big_numbers),
        cmocka_unit_test(libgmp),
        cmocka_unit_test(libc_string_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
