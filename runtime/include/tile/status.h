/* How every function of libtilert and libtilec reports a failure. */
#ifndef TILE_STATUS_H
#define TILE_STATUS_H

#if defined(__GNUC__)
#define TILE_API __attribute__((visibility("default")))
#else
#define TILE_API
#endif

#define TILE_VERSION "0.2.0"

#ifdef __cplusplus
extern "C" {
#endif

/* The values are stable. Later versions may add more. */
typedef enum tile_status {
    TILE_OK = 0,
    TILE_ERROR_USAGE = 1,        /* a NULL handle, a wrong `size`, a wrong option */
    TILE_ERROR_MEMORY = 2,       /* host or device memory ran out */
    TILE_ERROR_FILE = 3,         /* a file cannot be read or written */
    TILE_ERROR_COMPILE = 4,      /* an error in Tile source or in linked code */
    TILE_ERROR_MANIFEST = 5,     /* PTX whose manifest is missing, damaged or too new */
    TILE_ERROR_NOT_FOUND = 6,    /* no kernel or parameter has that name */
    TILE_ERROR_TYPE = 7,         /* an argument is missing, extra, or of the wrong kind or type */
    TILE_ERROR_SHAPE = 8,        /* a wrong rank, extent, stride or grid, or a failed `require` */
    TILE_ERROR_POINTER = 9,      /* host memory, two devices, misalignment, a read-only array */
    TILE_ERROR_NO_DEVICE = 10,   /* no driver, no GPU, or no GPU with that number */
    TILE_ERROR_MISMATCH = 11,    /* PTX for another GPU, or too new for the driver */
    TILE_ERROR_DRIVER = 12,      /* any other failure of the CUDA driver */
    TILE_ERROR_FORKED = 13,      /* the GPU was used before this process was forked */
    TILE_ERROR_ASSERT = 14,      /* an `assert` failed in a kernel */
    TILE_ERROR_UNSUPPORTED = 15, /* the request cannot be met here: interpreting PTX, say */
    TILE_ERROR_STOPPED = 16      /* the caller asked the interpreter to stop */
} tile_status;

/* The cause of this thread's latest failure, in full and with no final newline; for a compile error
 * it has several lines. Never NULL. Valid until this thread next calls either library. */
TILE_API const char *tile_last_error(void);

/* "TILE_ERROR_SHAPE". Never NULL. */
TILE_API const char *tile_status_name(tile_status status);

/* The TILE_VERSION of the library in use. */
TILE_API const char *tile_version(void);

#ifdef __cplusplus
}
#endif

#endif
