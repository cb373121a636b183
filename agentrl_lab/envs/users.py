"""An environment from a user's file or class, with its `env_args`."""

import inspect
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from agentrl_lab.envs.protocol import MakeEnv
from agentrl_lab.envs.registry import EnvSettings, EnvSpec, register_family
from agentrl_lab.envs.trl import TrlEnv, is_trl_factory
from agentrl_lab.errors import UserError
from agentrl_lab.utils.objects import name_of, readable
from agentrl_lab.utils.plugins import find_function, is_users_code


def _users_envs(config: EnvSettings) -> MakeEnv:
    name, make_env = find_function(config.env, "make_env", "environment_factory")
    if is_trl_factory(make_env) if callable(config.env) else name == "environment_factory":
        return lambda task: TrlEnv(task, make_env(**config.env_args), config.tools)
    if not config.env_args:
        return make_env
    try:
        signature = inspect.signature(make_env, eval_str=True)
    except NameError:  # an annotation that only a type checker can read
        signature = inspect.signature(make_env)
    try:
        signature.bind(None, **config.env_args)
    except TypeError as error:
        raise UserError(
            f"env_args do not fit {readable(name_of(config.env))}{signature}: {error}."
        ) from error
    arguments = {
        name: _as_declared(name, value, signature.parameters.get(name))
        for name, value in config.env_args.items()
    }
    return lambda task: make_env(task, **arguments)


def _as_declared(name: str, value: Any, parameter: inspect.Parameter | None) -> Any:
    """A value from the command line is text. Give it the annotation's type, or the default's."""
    if parameter is None or not isinstance(value, str):
        return value
    kind = parameter.annotation
    if kind is parameter.empty or isinstance(kind, str):
        has_default = parameter.default is not parameter.empty and parameter.default is not None
        kind = type(parameter.default) if has_default else str
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        raise UserError(f"env_args.{name}={value}: {error.errors()[0]['msg']}.") from error
    except PydanticUserError:  # a type that no text can stand for
        return value


register_family(is_users_code, EnvSpec(_users_envs, reads=("env_args",)))
