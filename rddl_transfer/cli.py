"""The command line. Each command is a thin call of a function that the package exports."""

# Typer reads the annotations at run time, and `--help` must not wait for NumPy or torch.
import atexit
import gc
import inspect as introspection
import sys
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

import rddl_transfer as api
from rddl_transfer.errors import RddlTransferError
from rddl_transfer.runner.settings import DEFAULT_METHOD, METHODS, Settings

app = typer.Typer(
    help="Compile an RDDL reward change into a lower bound on Q*, and train on it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Pair = Annotated[
    list[Path],
    typer.Argument(
        metavar="DOMAIN SOURCE [TARGET]",
        help="SOURCE and TARGET are instance files. Leave DOMAIN out if each holds its own domain block.",
    ),
]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="An artifact.")]
Output = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")]
TargetDomain = Annotated[Path | None, typer.Option(metavar="FILE", help="The target's own domain file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="'NAME(args)=VALUE'", help="A value in the target. Repeatable."),
]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write one self-contained page.")]


def _terminal() -> Any:
    from rddl_transfer.views import terminal

    return terminal


@app.command()
def demo(
    domain: Annotated[str, typer.Argument(help="reservoir, powergen or pick_and_place.")] = "reservoir",
    output: Output = Path("rddl-transfer-demo"),
) -> None:
    """Compile a bundled pair and train on it."""
    with _terminal().Activity() as activity:
        artifact, run = api.demo(domain, output, on_stage=activity.stage, on_progress=activity.progress)
    _terminal().show_written(artifact)
    _terminal().show_trained(run, api.report(run))


@app.command()
def diff(pair: Pair, output: Output, target_domain: TargetDomain = None, overrides: Overrides = None) -> None:
    """Write the RDDL task, and the XADD, of the reward R_t - R_s."""
    _terminal().show_written(api.diff(*pair, output=output, target_domain=target_domain, set=overrides or ()))


@app.command()
def compile(
    pair: Pair,
    output: Output,
    target_domain: TargetDomain = None,
    overrides: Overrides = None,
    policy: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An RDDL policy, a run, a Stable-Baselines3 DQN .zip or a policy.json. [default: train one]",
        ),
    ] = None,
    horizon: Annotated[
        int | None, typer.Option(help="Stop after so many backups and add a proven tail.")
    ] = None,
    discount: Annotated[
        float | None, typer.Option(help="[default: the instance's, or 1 - 1/horizon]")
    ] = None,
    source_q: Annotated[
        str, typer.Option(metavar="auto|symbolic|sampled|network", help="How to get Q_s.")
    ] = "auto",
    source_episodes: Annotated[int | None, typer.Option(help="How long to train the source policy.")] = None,
    cache: Annotated[bool, typer.Option(help="Reuse the trained source policy and Q_s.")] = True,
) -> None:
    """Write an artifact with a lower bound on the target's Q*."""
    with _terminal().Activity() as activity:
        artifact = api.compile(
            *pair,
            output=output,
            target_domain=target_domain,
            set=overrides or (),
            policy=policy,
            horizon=horizon,
            discount=discount,
            source_q=source_q,
            source_episodes=source_episodes,
            cache=cache,
            on_stage=activity.stage,
        )
    _terminal().show_written(artifact)


@app.command()
def inspect(
    folder: Folder,
    html: Html = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead.")] = False,
    axes: Annotated[
        list[str] | None,
        typer.Option("--axis", metavar="FLUENT", help="A fluent for the page's plots. Up to two."),
    ] = None,
) -> None:
    """Show what changed between the tasks, and what was compiled. It also takes the output of `diff`."""
    _terminal().show_inspection(api.inspect(folder, html=html, axes=axes or ()), as_json=as_json)


@app.command()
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


def _with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command an option for each hyper-parameter."""
    signature = introspection.signature(command)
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
    command.__signature__ = signature.replace(parameters=own + options)  # type: ignore[attr-defined]
    return command


@app.command()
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
    jobs: Annotated[int | None, typer.Option(help="Spread methods and seeds over so many processes.")] = None,
    ray: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    device: Annotated[str, typer.Option(metavar="cpu|cuda")] = "cpu",
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read settings from a TOML file.")
    ] = None,
    tensorboard: Annotated[bool, typer.Option("--tensorboard", help="Also write TensorBoard logs.")] = False,
    **settings: Any,
) -> None:
    """Train on an artifact, and write curves, a plot and weights."""
    with _terminal().Activity() as activity:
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
            on_progress=activity.progress,
            **settings,
        )
    _terminal().show_trained(run, api.report(run))


@app.command()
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
