"""What conversions, reinterpretations and fixed-point operations refuse, and how they say so."""

import numpy as np
import pytest

import lanecast as lc

VARIABLES = "int i; short s; int3 i3; int4 i4; uint4 u4; float f; float4 f4; _Fract r; global half *h; global int *p;"
MISUSES = [
    ("as_int(s)", "astype-size", "as_int needs an operand of 4 bytes, but 'short' has 2", "use convert_int"),
    ("as_short(s + s)", "astype-size", "but 'int' has 4"),
    ("as_short8(i4.xy)", "astype-size", "as_short8 needs an operand of 16 bytes, but 'int2' has 8"),
    ("as_short3(i3)", "astype-size", "of 8 bytes, but 'int3' has 16", "use convert_short3"),
    ("__builtin_astype(f, long)", "astype-size", "of 8 bytes, but 'float' has 4"),
    ("__builtin_astype(i, _Fract)", "astype-size", "'_Fract' needs an operand of 2 bytes", "use a cast"),
    ("__builtin_astype(i, bool)", "astype-type", "cannot reinterpret 'int' as 'bool'"),
    ("__builtin_astype(i)", "syntax", "and then a type"),
    ("as_int(i, i)", "argument-count", "as_int takes 1 argument, but was given 2"),
    ("convert_float_sat(i)", "convert-sat-float", "a conversion to 'float' cannot saturate", "drop '_sat'"),
    ("convert_half4_sat_rte(f4)", "convert-sat-float", "'half4' cannot saturate"),
    ("convert_int(f4)", "convert-lanes", "convert_int needs 1 lane, but 'float4' has 4", "convert_int4"),
    ("convert_int4(f)", "convert-lanes", "convert_int4 needs 4 lanes, but 'float' has 1"),
    ("convert_float4(i3)", "convert-lanes", "needs 4 lanes, but 'int3' has 3", "did you mean convert_float3?"),
    ("convert_int(p)", "convert-type", "cannot convert 'global int *' to 'int'"),
    ("convert_float(r)", "convert-type", "cannot convert '_Fract' to 'float'", "use a cast"),
    ("convert_int_satrte(f)", "undeclared", "did you mean 'convert_int_sat_rte'?"),
    ("mulfix_rhu(i, i, 3)", "undeclared", "did you mean 'mul_fix_rhu'?"),
    ("convert_int_rtx(f)", "undeclared", "did you mean 'convert_int_rt"),
    ("__builtin_convert(f, int, i, 0)", "not-constant", "the rounding mode of __builtin_convert must be an integer"),
    ("__builtin_convert(f, int, LC_RTE, i)", "not-constant", "the saturation of __builtin_convert must be an integer"),
    ("__builtin_convert(f, int, 6, 0)", "convert-mode", "6 is not a rounding mode", "LC_RTE, LC_RTZ"),
    ("__builtin_convert(i, float, LC_RTZ, 1)", "convert-sat-float", "cannot saturate"),
    ("__builtin_convert(f4, int2, LC_RTZ, 1)", "convert-lanes", "needs 2 lanes, but 'float4' has 4"),
    ("__builtin_convert(f, int)", "syntax", "a rounding mode, such as LC_RTE"),
    ("vec_step(p)", "vec-step", "vec_step needs a scalar or a vector, not 'global int *'"),
    ("vec_step(int[3])", "vec-step", "not 'int[3]'"),
    ("mul_fix(i, i, i)", "scale-not-constant", "the scale of 'mul_fix' must be an integer constant"),
    ("div_fix_sat(i, i, 1.0f)", "scale-not-constant", "the scale of 'div_fix_sat' must be an integer constant"),
    ("mul_fix_rhu(s, s, 17)", "scale-range", "is 17, but must be from 0 to 16"),
    ("div_fix(i4, i4, -1)", "scale-range", "is -1, but must be from 0 to 32"),
    ("mul_fix(i, i)", "argument-count", "'mul_fix' takes 3 arguments, but was given 2"),
    ("mul_fix(f, f, 3)", "no-overload", "takes (float, float, int)", "it is defined on integers"),
    ("mul_fix(i4, i3, 3)", "no-overload", "takes (int4, int3, int)"),
    ("mul_fix(i4, u4, 3)", "no-overload", "use convert_*"),
    ("mul_fix(r, r, 3)", "no-overload", "'mul_fix' does not take a '_Fract'"),
    ("shr_rte(f, 1)", "no-overload", "it is defined on integers"),
    ("shl_sat(i4, i3)", "no-overload", "the count must be a scalar, or have as many lanes as the value"),
    ("shr_rna(i, i4)", "no-overload", "the count must be a scalar"),
    ("vload_half(0, p)", "no-overload", "the pointer must be to half"),
    ("vstore_half2(f4, 0, h)", "no-overload", "it stores 2 floats or doubles"),
    ("r % r", "invalid-operands", "'%' does not apply to '_Fract' and '_Fract'"),
    ("r & 1", "invalid-operands", "as_int and its kin give the bits"),
    ("~r", "invalid-operands", "'~' does not apply to '_Fract'"),
    ("i << r", "invalid-operands", "'<<' does not apply to 'int' and '_Fract'"),
    ("r * i4", "invalid-operands", "'*' does not apply to '_Fract' and 'int4'"),
    ("p + r", "invalid-operands", "'+' does not apply to 'global int *' and '_Fract'"),
    ("p[r]", "subscript", "an index must be an integer, not '_Fract'"),
    ("(_Fract)i4", "type-mismatch", "cannot convert 'int4' to '_Fract'"),
    ("(_Sat int)i", "invalid-type", "only _Fract and _Accum can be _Sat"),
    ("(long long _Accum)i", "invalid-type", "'long long _Accum' is not a type"),
    ("(_Fract _Accum)i", "invalid-type", "'_Fract _Accum' is not a type"),
    ("1.5r", "literal", "'1.5r' is too large for '_Fract'"),
    ("256.0hk", "literal", "'256.0hk' is too large for 'short _Accum'"),
    ("3k", "literal", "'3k' is not a valid number"),
    ("0.5luk", "literal", "'0.5luk' is not a valid number"),
]


@pytest.mark.parametrize("misuse", MISUSES, ids=lambda misuse: misuse[0])
def test_message(misuse):
    expression, code, *phrases = misuse
    with pytest.raises(lc.CompileError) as caught:
        lc.Program(f"kernel void k() {{ {VARIABLES}\n{expression}; }}")
    assert [(d.code, d.line) for d in caught.value.diagnostics] == [(code, 2)]
    assert [phrase for phrase in phrases if phrase not in str(caught.value)] == []


def test_a_program_s_own_names_win():
    source = """#define shl_sat(a, n) 1
    int mul_fix(int a, int b, int f) { return 2; }
    int convert_int_rhu(float x) { return 3; }
    kernel void k(global int *out) { out[0] = shl_sat(9, 9) + 10 * mul_fix(9, 9, 0) + 100 * convert_int_rhu(9); }"""
    out = np.zeros(1, np.int32)
    lc.Program(source).k[1](out)
    assert out[0] == 321
