"""The command line. Each command is a thin call of a function that the package exports."""

# Typer reads the annotations at run time, and `--help` must not wait for NumPy or torch.
import atexit
import gc
import inspect as introspection
import json
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import rddl_transfer as api
from rddl_transfer.errors import RddlTransferError
from rddl_transfer.runner.settings import DEFAULT_METHOD, METHODS, Settings

INTERRUPTED = 130

app = typer.Typer(
    help="The best policy for an RDDL task whose reward has changed, with bounds on Q*.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Command(TyperCommand):
    """By default all but the last of a repeated option would be dropped in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(args=list(args))
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple:
                ctx.fail(f"{' / '.join([*option.opts, *option.secondary_opts])} can be given only once")
        return super().parse_args(ctx, args)


command = app.command(cls=_Command)

PAIR_HELP = (
    "SOURCE and TARGET are instance files. Leave DOMAIN out if each holds its own domain block. "
    "A problem of rddlrepository goes by its name and instance, as in SysAdmin_MDP_ippc2011 5."
)
Pair = Annotated[list[str], typer.Argument(metavar="DOMAIN SOURCE [TARGET]", help=PAIR_HELP)]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="An artifact.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
TargetDomain = Annotated[Path | None, typer.Option(metavar="FILE", help="The target's own domain file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="'NAME(args)=VALUE'", help="A value in the target. Repeatable."),
]
Policies = Annotated[
    list[Path] | None,
    typer.Option(
        "--policy",
        metavar="FILE",
        help="RDDL rules, an artifact, a run, FILE.py, a Stable-Baselines3 .zip or a policy.json. "
        "Repeatable. [default: solve the source]",
    ),
]
Objective = Annotated[
    str,
    typer.Option(metavar="discounted|episode", help="episode is the instance's own horizon and discount."),
]
Effort = Annotated[float, typer.Option(help="Multiplies the work. 1 is about a minute of one core.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Device = Annotated[str, typer.Option(metavar="cpu|cuda")]
Cache = Annotated[bool, typer.Option(help="Reuse the source policy and its value.")]
Jobs = Annotated[int | None, typer.Option(help="Spread the work over so many processes.")]
Ray = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write one self-contained page.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


def _terminal() -> Any:
    from rddl_transfer.views import terminal

    return terminal


@command
def demo(
    domain: Annotated[
        str, typer.Argument(help="reservoir, powergen, pick_and_place or inventory.")
    ] = "reservoir",
    output: Output = Path("rddl-transfer-demo"),
) -> None:
    """Change a bundled task's reward, value the old policy, find the best one, and train MD-DQN."""
    with _terminal().Activity("what is finished is kept") as activity:
        _, run = api.demo(
            domain,
            output,
            on_stage=activity.stage,
            on_progress=activity.training,
            on_artifact=_terminal().show_demo_step,
        )
    _terminal().show_demo_run(run, api.report(run))


@command
def diff(pair: Pair, output: Output, target_domain: TargetDomain = None, overrides: Overrides = None) -> None:
    """Write the RDDL task, and the XADD, of the reward R_t - R_s."""
    _terminal().show_written(api.diff(*pair, output=output, target_domain=target_domain, set=overrides or ()))


@command
def compile(
    pair: Pair,
    output: Output,
    target_domain: TargetDomain = None,
    overrides: Overrides = None,
    policies: Policies = None,
    objective: Objective = "discounted",
    horizon: Annotated[
        int | None, typer.Option(help="Stop after so many backups and add a proven tail.")
    ] = None,
    discount: Annotated[
        float | None, typer.Option(help="[default: the instance's, or 1 - 1/horizon]")
    ] = None,
    source_q: Annotated[
        str, typer.Option(metavar="auto|symbolic|sampled|network", help="How to get Q_s.")
    ] = "auto",
    source_episodes: Annotated[
        int | None, typer.Option(help="Train the source policy as a DQN for so long, as the paper does.")
    ] = None,
    effort: Annotated[float, typer.Option(help="Multiplies the work of solving the source.")] = 1.0,
    cache: Cache = True,
) -> None:
    """Value a policy under the new reward: write an artifact with a lower bound on the target's Q*."""
    with _terminal().Activity() as activity:
        artifact = api.compile(
            *pair,
            output=output,
            target_domain=target_domain,
            set=overrides or (),
            policy=policies,
            objective=objective,
            horizon=horizon,
            discount=discount,
            source_q=source_q,
            source_episodes=source_episodes,
            effort=effort,
            cache=cache,
            on_stage=activity.stage,
            on_progress=activity.solving,
        )
    _terminal().show_written(artifact)


@command
def solve(
    task: Annotated[
        list[str],
        typer.Argument(metavar="(DIR | DOMAIN SOURCE [TARGET])", help=f"An artifact, or a pair. {PAIR_HELP}"),
    ],
    output: Output,
    target_domain: TargetDomain = None,
    overrides: Overrides = None,
    policies: Policies = None,
    objective: Objective = "episode",
    effort: Effort = 1.0,
    seed: Seed = 0,
    scratch: Annotated[
        bool, typer.Option("--scratch", help="Ignore the source policy, as a control.")
    ] = False,
    device: Device = "cpu",
    cache: Cache = True,
) -> None:
    """Find the best policy for the new reward, and write it as an artifact."""
    with _terminal().Activity() as activity:
        artifact = api.solve(
            *task,
            output=output,
            target_domain=target_domain,
            set=overrides or (),
            policy=policies,
            objective=objective,
            effort=effort,
            seed=seed,
            scratch=scratch,
            device=device,
            cache=cache,
            on_stage=activity.stage,
            on_progress=activity.solving,
        )
    _terminal().show_written(artifact)
    if artifact.manifest["solved"]["interrupted"]:
        raise typer.Exit(INTERRUPTED)


@command
def evaluate(
    folders: Annotated[list[Path], typer.Argument(metavar="(DIR | RUN)...", help="Artifacts and runs.")],
    episodes: Annotated[int | None, typer.Option(help="[default: by the task's size]")] = None,
    simulator: Annotated[str, typer.Option(metavar="compiled|pyrddlgym")] = "compiled",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Compare no-op, random, the source, the greedy policy and each agent on the same episodes."""
    rows = api.evaluate(*folders, episodes=episodes, simulator=simulator, seed=seed)
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        _terminal().show_evaluation(rows)


@command
def sweep(
    task: Annotated[list[str], typer.Argument(metavar="DOMAIN SOURCE")],
    output: Output,
    vary: Annotated[
        list[str], typer.Option(metavar="'NAME(args)=V1,V2,...'", help="A non-fluent's values. Repeatable.")
    ],
    policies: Policies = None,
    effort: Effort = 1.0,
    seed: Seed = 0,
    jobs: Jobs = None,
    ray: Ray = None,
) -> None:
    """Solve the task for every combination of some weights."""
    with _terminal().Activity("finished rows are kept, and the same command goes on") as activity:
        rows = api.sweep(
            *task,
            vary=vary,
            output=output,
            policy=policies,
            effort=effort,
            seed=seed,
            jobs=jobs,
            ray=ray,
            on_stage=activity.stage,
            on_progress=activity.sweeping,
        )
    _terminal().show_sweep(output, rows)


@command
def inspect(
    folder: Folder,
    html: Html = None,
    as_json: Json = False,
    axes: Annotated[
        list[str] | None,
        typer.Option("--axis", metavar="FLUENT", help="A fluent for the page's plots. Up to two."),
    ] = None,
) -> None:
    """Show what changed between the tasks, and what was compiled. It also takes the output of `diff`."""
    _terminal().show_inspection(api.inspect(folder, html=html, axes=axes or ()), as_json=as_json)


@command
def verify(
    folder: Folder,
    states: Annotated[int, typer.Option(help="At how many states to test the bound.")] = 24,
    seed: Annotated[int, typer.Option(help="Another seed tests other states.")] = 0,
) -> None:
    """Audit an artifact in pyRDDLGym. Exit status 1 means a violation."""
    with _terminal().Activity() as activity:
        verdict = api.verify(folder, states=states, seed=seed, on_stage=activity.stage)
    _terminal().show_verdict(verdict)
    raise typer.Exit(0 if verdict.passed else 1)


def _with_settings(function: Callable[..., None]) -> Callable[..., None]:
    """Give the command an option for each hyper-parameter."""
    signature = introspection.signature(function)
    *own, _ = signature.parameters.values()
    options = [
        introspection.Parameter(
            field.name,
            introspection.Parameter.KEYWORD_ONLY,
            default=typer.Option(None, help=f"{field.metadata['help']} [default: {field.default}]"),
            annotation=type(field.default),
        )
        for field in fields(Settings)
    ]
    function.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
    return function


@command
@_with_settings
def train(
    folder: Folder,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="RUN", help="The folder to write.")],
    methods: Annotated[
        list[str] | None,
        typer.Option("--method", metavar="|".join(METHODS), help=f"Repeatable. [default: {DEFAULT_METHOD}]"),
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="[default: 5]")] = None,
    episodes: Annotated[int | None, typer.Option(help="[default: 300]")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the last checkpoints.")] = False,
    simulator: Annotated[
        str | None, typer.Option(metavar="compiled|pyrddlgym", help="[default: compiled]")
    ] = None,
    jobs: Jobs = None,
    ray: Ray = None,
    device: Device = "cpu",
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read settings from a TOML file.")
    ] = None,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Also write TensorBoard logs.")] = False,
    **settings: Any,
) -> None:
    """Train on an artifact, and write curves, a plot and weights."""
    with _terminal().Activity("`train --resume` goes on from the last checkpoint") as activity:
        run = api.train(
            folder,
            output,
            methods=methods or None,
            seeds=seeds,
            episodes=episodes,
            simulator=simulator,
            resume=resume,
            jobs=jobs,
            ray=ray,
            device=device,
            config=config,
            tensorboard=tensorboard,
            on_progress=activity.training,
            **settings,
        )
    _terminal().show_trained(run, api.report(run))


@command
def report(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...")],
    html: Html = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the curves as a PNG.")] = None,
) -> None:
    """Compare the methods of one or more runs."""
    _terminal().show_report(api.report(*runs, html=html, plot=plot))


def main() -> None:
    # By default a fifth of a short command goes on searching freshly imported modules for garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app()
    except RddlTransferError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
    except MemoryError:
        print("this needs more memory than the process can get", file=sys.stderr)
        sys.exit(3)
