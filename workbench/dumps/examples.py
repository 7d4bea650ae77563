"""Example arguments in place of a signature. Triton's own binder specialises the kernel, as for a launch."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from workbench.dumps.numpy_tensors import with_tensors
from workbench.dumps.signatures import Constants, Named, Signature, constants_and_options, plain
from workbench.errors import Error


def has_examples(signature: object) -> bool:
    """Whether it holds an array or a descriptor, and so values and not types."""
    if isinstance(signature, Mapping | list | tuple):
        return any(map(has_examples, signature.values() if isinstance(signature, Mapping) else signature))
    is_array = hasattr(signature, "data_ptr") or hasattr(signature, "strides")
    return is_array and not isinstance(signature, np.generic)


def specialised(
    kernel: Any, examples: Signature, constants: Constants | None, keywords: Named, target: str
) -> tuple[Any, Named]:
    """Triton's `ASTSource` for a launch with these arguments, and its options."""
    from triton._utils import find_paths_if, get_iterable_path
    from triton.compiler import make_backend
    from triton.runtime.jit import create_function_from_signature

    from workbench.dumps.child import gpu_target, source_class

    if not isinstance(examples, Mapping | list | tuple):
        raise Error("give all the example arguments in one list, such as [x, out, 1024]")
    given, options = constants_and_options(kernel, constants, keywords)
    names = kernel.arg_names
    if not isinstance(examples, Mapping):
        if len(examples) > len(names):
            raise Error(f"{len(examples)} examples were given for the arguments {', '.join(names)}")
        examples = dict(zip([name for name in names if name not in given], examples, strict=False))
    values = {name: _as_launched(value) for name, value in {**examples, **given}.items()}
    if typed := [
        each.name
        for each in kernel.params
        if isinstance(values.get(each.name), str) and not each.is_constexpr
    ]:
        raise Error(f"among example arguments, give a value for {', '.join(typed)} too, and not a type")
    if unknown := [str(name) for name in values if name not in names]:
        raise Error(f"{kernel.__name__} has no argument {', '.join(unknown)}; it has {', '.join(names)}")
    if missing := [each.name for each in kernel.params if each.name not in values and not each.has_default]:
        raise Error(f"{kernel.__name__} needs a value for {', '.join(missing)}")

    backend = make_backend(gpu_target(target))
    try:
        bound, kinds, _ = create_function_from_signature(kernel.signature, kernel.params, backend)(**values)
    except (TypeError, KeyError, OverflowError, AssertionError, AttributeError) as error:
        raise Error(f"Triton cannot launch {kernel.__name__} with these examples: {error}") from None
    except ImportError as error:
        raise Error(
            f"for {target}, Triton needs {error.name} to look at examples: give a signature"
        ) from None
    types = [kind for kind, _ in kinds]
    facts = ["" if kind == "constexpr" else fact for kind, fact in kinds]
    fixed = find_paths_if(types, lambda _, kind: kind == "constexpr")
    hinted = find_paths_if(facts, lambda _, fact: isinstance(fact, str))
    source = source_class(kernel)(
        kernel,
        dict(zip(names, types, strict=True)),
        {path: get_iterable_path(list(bound.values()), path) for path in fixed},
        {path: backend.parse_attr(get_iterable_path(facts, path)) for path in hinted},
    )
    return source, options


def _as_launched(value: Any) -> Any:
    if isinstance(value, tuple):
        items: Iterable[Any] = map(_as_launched, value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    return with_tensors(value) if isinstance(value, np.ndarray) else plain(value)
