"""Which of Clang's attributes and features lanecast has, as `__has_attribute` and its kin report them."""

from collections.abc import Callable

from ... import builtins

ATTRIBUTES = frozenset(
    [
        *("aligned", "packed", "reqd_work_group_size", "work_group_size_hint", "vec_type_hint", "overloadable"),
        *("always_inline", "noinline", "const", "pure", "unused", "used", "endian", "opencl_unroll_hint"),
        *("ext_vector_type", "fallthrough", "flatten", "may_alias", "nosvm", "convergent", "noduplicate", "nothrow"),
        "intel_reqd_sub_group_size",
    ]
)
# To ignore one of these would change the results. Each comes with what to do instead.
REFUSED_ATTRIBUTES = {
    "vector_size": "use int4 and its kin",
    "matrix_type": "use an array",
    "mode": "name a type of that width",
    "cleanup": "call the function where the variable's scope ends",
    "enable_if": "give the functions different names",
}
_PARSED_BUILTINS = {f"__builtin_{name}" for name in ("astype", "convert", "intrinsic", "offsetof", "vec_step")}
_FEATURES = {"attribute_ext_vector_type", "attribute_overloadable"}
_EXTENSIONS = {*_FEATURES, "c_alignas", "c_alignof", "c_static_assert"}


def _is_builtin(name: str) -> bool:
    return name in (*_PARSED_BUILTINS, *builtins.LIBRARY, "printf") or builtins.find(name) is not None


QUESTIONS: dict[str, Callable[[str], bool]] = {
    "__has_attribute": lambda name: name.strip("_") in ATTRIBUTES,
    "__has_builtin": _is_builtin,
    "__has_feature": lambda name: name.strip("_") in _FEATURES,
    "__has_extension": lambda name: name.strip("_") in _EXTENSIONS,
    **dict.fromkeys(("__has_c_attribute", "__has_declspec_attribute", "__has_warning"), lambda _: False),
}
