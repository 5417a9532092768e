// The words that may follow an opcode, other than types, shapes and cache hints.
#ifndef SIM_MODIFIERS_H
#define SIM_MODIFIERS_H

// clang-format off
#define MODIFIERS(X)                                                                             \
    /* Comparisons come first, and in this order: their number indexes a table. */               \
    X(EQ, "eq") X(NE, "ne") X(LT, "lt") X(LE, "le") X(GT, "gt") X(GE, "ge") X(LO, "lo")          \
    X(LS, "ls") X(HI, "hi") X(HS, "hs") X(EQU, "equ") X(NEU, "neu") X(LTU, "ltu") X(LEU, "leu")  \
    X(GTU, "gtu") X(GEU, "geu") X(NUM, "num") X(UNORDERED, "nan")                                \
    /* Arithmetic */                                                                             \
    X(RN, "rn") X(RZ, "rz") X(RM, "rm") X(RP, "rp") X(RNA, "rna") X(RNI, "rni") X(RZI, "rzi")    \
    X(RMI, "rmi") X(RPI, "rpi") X(FTZ, "ftz") X(NOFTZ, "noftz") X(SAT, "sat")                    \
    X(SATFINITE, "satfinite") X(RELU, "relu") X(APPROX, "approx") X(FULL, "full")                \
    X(KEEP_NAN, "NaN") X(XORSIGN, "xorsign") X(ABS, "abs") X(WIDE, "wide") X(CC, "cc")           \
    X(FINITE, "finite") X(INFINITE, "infinite") X(NUMBER, "number") X(NOTANUMBER, "notanumber")  \
    X(NORMAL, "normal") X(SUBNORMAL, "subnormal")                                                \
    /* Bits */                                                                                   \
    X(LEFT, "l") X(RIGHT, "r") X(WRAP, "wrap") X(CLAMP, "clamp") X(SHIFTAMT, "shiftamt")         \
    X(F4E, "f4e") X(B4E, "b4e") X(RC8, "rc8") X(ECL, "ecl") X(ECR, "ecr") X(RC16, "rc16")        \
    /* Ways to combine two values */                                                             \
    X(ADD, "add") X(MIN, "min") X(MAX, "max") X(AND, "and") X(OR, "or") X(XOR, "xor")            \
    X(INC, "inc") X(DEC, "dec") X(EXCH, "exch") X(CAS, "cas") X(POPC, "popc")                    \
    /* Memory */                                                                                 \
    X(GLOBAL, "global") X(SHARED, "shared") X(SHARED_CTA, "shared::cta")                         \
    X(SHARED_CLUSTER, "shared::cluster") X(LOCAL, "local") X(CONST, "const") X(PARAM, "param")   \
    X(PARAM_ENTRY, "param::entry") X(PARAM_FUNC, "param::func") X(TO, "to") X(NC, "nc")          \
    X(V2, "v2") X(V4, "v4") X(V8, "v8") X(CG, "cg") X(WEAK, "weak") X(VOLATILE, "volatile")      \
    X(RELAXED, "relaxed") X(ACQUIRE, "acquire") X(RELEASE, "release") X(ACQ_REL, "acq_rel")      \
    X(SC, "sc") X(CTA, "cta") X(CLUSTER, "cluster") X(GPU, "gpu") X(GL, "gl") X(SYS, "sys")      \
    /* Warps and barriers */                                                                     \
    X(SYNC, "sync") X(ALIGNED, "aligned") X(UNI, "uni") X(ALL, "all") X(ANY, "any")              \
    X(BALLOT, "ballot") X(UP, "up") X(DOWN, "down") X(BFLY, "bfly") X(IDX, "idx")                \
    X(ARRIVE, "arrive") X(RED, "red") \
    X(EXPECT_TX, "expect_tx") X(PARITY, "parity") X(NO_COMPLETE, "noComplete") X(NOINC, "noinc") \
    /* Matrices and bulk copies */                                                               \
    X(M8N8, "m8n8") \
    X(ROW, "row") X(COL, "col") X(X1, "x1") X(X2, "x2") X(X4, "x4") X(TRANS, "trans")            \
    X(D1, "1d") X(D2, "2d") X(D3, "3d") X(D4, "4d") X(D5, "5d") X(TILE, "tile") X(READ, "read")  \
    X(COMPLETE_TX, "mbarrier::complete_tx::bytes") X(BULK_GROUP, "bulk_group")                   \
    X(MULTICAST, "multicast::cluster") X(TENSORMAP, "tensormap") X(CACHE_HINT, "L2::cache_hint")
// clang-format on

#define MODIFIER_CONSTANT(name, text) MOD_##name,
typedef enum {
    MODIFIERS(MODIFIER_CONSTANT) MODIFIER_COUNT
} modifier;
#undef MODIFIER_CONSTANT

#endif
