// Elementwise signatures. In a kernel, X and Y are the work-item's operands, and OUT is its result.
#define UNARY(From, To) global const From *a, global To *out
#define BINARY(From, To) global const From *a, global const From *b, global To *out
#define X a[get_global_id(0)]
#define Y b[get_global_id(0)]
#define OUT out[get_global_id(0)]
