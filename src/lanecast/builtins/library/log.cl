#include "real.h"
#include "log.h"

real log(real x)
{
    real f, e = log_split(x, &f);
    return fma(e, M_LN2, log_excess(f, f));
}

// log(1 + f) * (high + low)
real scaled_log(real f, real high, real low)
{
    return fma(f, high, high * log_excess(f, f * (low / high)));
}

real log2(real x)
{
    real f, e = log_split(x, &f);
    return e + scaled_log(f, LOG2_E_HIGH, LOG2_E_LOW);
}

real log10(real x)
{
    real f, e = log_split(x, &f);
    return fma(e, LOG10_2_HIGH, fma(e, LOG10_2_LOW, scaled_log(f, LOG10_E_HIGH, LOG10_E_LOW)));
}
