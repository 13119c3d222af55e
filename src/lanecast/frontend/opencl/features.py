"""What `__has_attribute` and its kin answer."""

from collections.abc import Callable

from ... import builtins

ATTRIBUTES = frozenset(
    [
        *("aligned", "packed", "reqd_work_group_size", "work_group_size_hint", "vec_type_hint", "overloadable"),
        *("always_inline", "noinline", "const", "pure", "unused", "used", "endian", "opencl_unroll_hint"),
        *("ext_vector_type", "fallthrough", "flatten", "may_alias", "nosvm", "convergent", "noduplicate", "nothrow"),
    ]
)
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
