/* CLONED compiles a loop for several instruction sets, of which one is chosen at load time.
 *
 * Compilers disagree on the symbol that a cloned function gets, so another file cannot call one.
 * Each loop is private, and has a plain function in front of it.
 */
#if defined(__x86_64__) && defined(__GLIBC__) && defined(__has_attribute)
#if __has_attribute(target_clones)
#define CLONED __attribute__((target_clones("avx512f", "avx2", "default"))) static
#endif
#endif
#ifndef CLONED
#define CLONED static
#endif

/* For the body of such a loop, so that each clone compiles its own copy with constant sizes. */
#if defined(__GNUC__)
#define INLINED static inline __attribute__((always_inline))
#else
#define INLINED static inline
#endif
