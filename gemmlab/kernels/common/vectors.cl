// Vectors as wide as the CPU's registers: WIDTH floats. Their loads need no alignment.

#define PASTE(a, b) a##b
#define WIDE(name, width) PASTE(name, width)
typedef WIDE(float, WIDTH) floatw;

#if HALF_STORAGE
#define LOAD_WIDE(X, i) WIDE(vload_half, WIDTH)(0, (X) + (i))
#define STORE_WIDE(X, i, x) WIDE(vstore_half, WIDTH)(x, 0, (X) + (i))
#else
typedef floatw __attribute__((aligned(4))) loose_floatw;
#define LOAD_WIDE(X, i) (*(__global const loose_floatw *)((X) + (i)))
#define STORE_WIDE(X, i, x) *(__global loose_floatw *)((X) + (i)) = (x)
#endif
