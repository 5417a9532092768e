"""A kernel that is written in Python, from its arguments to the Tile kernel that runs.

A warm launch never comes here: the extension keeps what `_entry` gives.
"""

import contextlib
import functools
import json
import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

from tilec import _inspection, _module, _native
from tilec._errors import CompileError
from tilec._frontend import calls
from tilec._frontend.arguments import Signature, Spec
from tilec._frontend.dependencies import Dependencies, Guard
from tilec._frontend.errors import Place, TileCompilerExecutionError, TileError
from tilec._frontend.evaluator import translating
from tilec._frontend.language import Language
from tilec._frontend.program import WATCHED, Block, Exit, Origin, builder
from tilec._frontend.writer import Writer, without_places
from tilec._kernel import Kernel
from tilec._tuning import IN_PLACE, NO_LAUNCH

MOST_NOTES = 8  # for one kernel and arguments, each with other globals


@functools.cache
def package_stamp() -> str:
    """Changes when the front ends do."""
    files = sorted(Path(__file__).parents[1].glob("*/**/*.py"))
    return repr([sys.version, *((each.stat().st_mtime_ns, each.stat().st_size) for each in files)])


class Launcher(_native.Dispatcher):
    """A language's kernels derive from this, and say what their arguments are."""

    _language: Language
    _shown: Sequence[str] = ()  # the stages to print whenever a kernel is first launched

    def __init__(self, function: FunctionType, specs: tuple[Spec, ...]) -> None:
        super().__init__(specs)
        self._pyfunc = function
        self._kernels: dict[tuple[str, str | None], Kernel] = {}  # by source and architecture
        # The file may be edited before the first launch, or have been since an earlier import.
        linecache.checkcache(function.__code__.co_filename)
        self._text = Dependencies(self._language).text_of(function)

    def _describe(self, args: tuple[Any, ...], passed: list[Any]) -> tuple[Any, ...]:
        """All that the translation may depend on. Adds the Tile kernel's arguments to `passed`."""
        raise NotImplementedError

    def _declare(self, described: tuple[Any, ...], signature: Signature) -> dict[str, Any]:
        """The values of the parameters."""
        raise NotImplementedError

    def _merged(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Arguments to try in place of some that were refused, perhaps for overlapping."""
        return args

    def _extras(self, kernel: Kernel, count: int) -> tuple[Any, ...]:
        """Arguments for the parameters that the translation has added after the first `count`."""
        return ()

    def _outcome(self, source: str, passed: list[Any], grid: Any) -> Any:
        """What a launch gives."""

    def _dependencies(self, described: tuple[Any, ...]) -> tuple[Dependencies, str]:
        """With nothing read yet; and the name of the notes in the cache."""
        dependencies = Dependencies(self._language)
        dependencies.texts[self._pyfunc] = self._text
        key = dependencies.fingerprint((self._pyfunc, described))
        return dependencies, ascii([package_stamp(), key])

    def _translate(
        self,
        described: tuple[Any, ...],
        dependencies: Dependencies,
        watched: list[str] | None = None,
    ) -> str:
        function, body = self._pyfunc, Block()
        with translating(dependencies, function, body) as evaluator, builder.watching(watched):
            closure, signature = calls.closure_of(evaluator, function), evaluator.signature
            scope = closure.enter([], {}, self._declare(described, signature))
            calls.run_body(evaluator, closure, scope)
            if body and isinstance(body[-1], Exit):
                body.pop()
            writer = Writer(body)
            origin = Origin(function.__code__.co_filename, closure.node.lineno, 0)
            header = signature.lines(function.__name__, writer.users)
            return writer.source(header, origin)

    def _source(self, described: tuple[Any, ...]) -> tuple[str, tuple[Guard, ...]]:
        dependencies, name = self._dependencies(described)
        notes = json.loads(_native.load_note(name) or "[]") if dependencies.is_repeatable else []
        for steps, source in notes:
            replayed, _ = self._dependencies(described)
            if replayed.replay(steps):
                return source, tuple(replayed.guards)
        source = self._translate(described, dependencies)
        if dependencies.is_repeatable:
            _native.store_note(
                name, json.dumps([[dependencies.steps, source], *notes][:MOST_NOTES])
            )
        return source, tuple(dependencies.guards)

    def _source_for(self, args: tuple[Any, ...]) -> tuple[str, list[Any]]:
        """And the Tile kernel's arguments."""
        passed: list[Any] = []
        source, _ = self._source(self._describe(args, passed))
        with self._rewording():
            return source, [*passed, *self._extras(self._compiled(source), len(passed))]

    def _inspect(
        self, block: _inspection.Block, args: tuple[Any, ...], grid: Any
    ) -> _inspection.Inspection:
        passed: list[Any] = []
        names: list[str] = []
        described = self._describe(args, passed)
        source = self._translate(described, self._dependencies(described)[0], names)

        def rename(name: str) -> str | None:
            _, is_watched, number = name.partition(WATCHED)
            return names[int(number)] if is_watched else None

        with self._rewording():
            kernel = self._compiled(source)
            given = *passed, *self._extras(kernel, len(passed))
            return _inspection.inspect(kernel, block, given, {"grid_": grid}, rename)

    def _compiled(self, source: str, arch: str | None = None) -> Kernel:
        if (source, arch) not in self._kernels:
            name = f"<{self._pyfunc.__name__}>"
            (kernel,) = _module.compile(source, name=name, arch=arch, line_info=True)
            # Programs for these languages tell autograd of their kernels themselves, or not at all.
            kernel._evades_autograd = True
            self._kernels[source, arch] = kernel
        return self._kernels[source, arch]

    def _time(
        self,
        source: str,
        passed: list[Any],
        grid: Any,
        stream: Any,
        before_run: Callable[[], None] | None = None,
    ) -> float | None:
        """In microseconds, or None on the host. The kernel runs many times."""
        options, errors = {"grid_": grid, "stream_": stream}, []

        def progress(phase: str, done: int, total: int) -> None:
            try:
                if before_run and phase != "compiling":
                    before_run()
            except Exception as error:
                errors.append(error)

        with self._rewording():
            _, best, _ = self._compiled(source)._tune(
                tuple(passed), options, ((),), IN_PLACE | NO_LAUNCH, progress
            )
        if errors:
            raise errors[0]
        return float(best[1]) if best else None

    def _entry(
        self, args: tuple[Any, ...], grid: Any
    ) -> tuple[Kernel, tuple[Guard, ...], tuple[Any, ...], Any]:
        """The extension reads these by position."""
        passed: list[Any] = []
        source, guards = self._source(self._describe(args, passed))
        stages = self._shown if (source, None) not in self._kernels else ()
        with self._rewording():
            kernel = self._compiled(source)
        extras = self._extras(kernel, len(passed))
        for stage in stages:
            print(self._emit(source, [*passed, *extras], stage, None, grid), file=sys.stderr)
        return kernel, guards, extras, self._outcome(source, [*passed, *extras], grid)

    def _reword(self, error: BaseException) -> None:
        """Quotes the Python at which the compiler refused the Tile source."""
        if isinstance(error, CompileError) and not isinstance(error, TileError):
            found = [each for each in error.diagnostics if each.severity == "error"]
            if not found or not linecache.getline(found[0].file, found[0].line):
                raise TileCompilerExecutionError(str(error)) from None
            notes = found[0].text.splitlines()[1:]
            reworded = TileCompilerExecutionError("\n".join([found[0].message, *notes]))
            raise reworded.locate([Place(found[0].file, found[0].line)]) from None

    @contextlib.contextmanager
    def _rewording(self) -> Iterator[None]:
        try:
            yield
        except CompileError as error:
            self._reword(error)
            raise

    def _emit(self, source: str, passed: list[Any], stage: Any, arch: str | None, grid: Any) -> str:
        if stage == "tile":
            return without_places(source)
        with self._rewording():
            return self._compiled(source, arch).emit(stage, *passed, grid_=grid)
