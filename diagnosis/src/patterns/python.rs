//! Python and mpi4py.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("python.traceback", "Traceback (most recent call last)")
            .error(ApplicationError)
            .body(Body::Traceback)
            .says("{who} raised {reason}")
            .topics(&EXCEPTIONS)
            .matches(
                "Traceback (most recent call last):\n  File \"fit.py\", line 3, in load\n\
                 KeyError: 'cache'",
            ),
        // Python prints these and carries on.
        row("python.ignored", "Exception ignored in|--- Logging error ---|Error in atexit._run_exitfuncs")
            .regex(concat!(
                r"(?:Exception ignored in{gap}|--- Logging error ---|_run_exitfuncs:) Traceback{gap}\w",
                r"(?:Error|Exception)\b.*",
            ))
            .weight(Weight::Quote)
            .matches(
                "Exception ignored in: <function Pool.__del__>\nTraceback (most recent call last):\n\
                 OSError: [Errno 9] Bad file descriptor",
            ),
        row("python.memory", "MemoryError")
            .regex(r"(?-i:\b(?:_Array)?MemoryError)(?::|$)")
            .error(AllocationFailed)
            .says("{who} was refused memory (MemoryError)")
            .matches("numpy.core._exceptions._ArrayMemoryError: Unable to allocate 74.5 GiB")
            .rejects("on a MemoryError the batch is halved"),
        // The end of a traceback whose start is missing, or is torn by other ranks' lines.
        row("python.exception", "Error: ")
            .regex(concat!(
                r"(?-i:(?:^|\]|: )(?P<reason>(?:\w+\.)*(?:Runtime|Value|Type|Key|Index|Attribute",
                r"|Assertion|Name|OS|IO|Import|ModuleNotFound|FileNotFound|Permission|ZeroDivision",
                r"|NotImplemented|Overflow|Recursion|UnboundLocal|Syntax|LinAlg|DistBackend",
                r"|DistNetwork|FloatingPoint|FileExists|IsADirectory|NotADirectory",
                r"|Unicode(?:De|En)code|Indentation|Unpickling|EOF)Error: .+))",
            ))
            .unless(r"warn|retry|ignor")
            .error(ApplicationError)
            .unsure()
            .says("{who} raised {reason}")
            .topics(&EXCEPTIONS)
            .prose()
            .fallback()
            .matches("KeyError: 'cache'")
            .rejects("warning: ValueError: bad cache, ignoring it"),
        row("python.import", "ModuleNotFoundError: |ImportError: ")
            .regex(concat!(
                r"(?:ModuleNotFoundError|ImportError): (?P<what>\S+: (?:cannot open shared object",
                r"|undefined symbol))",
            ))
            .clue(LaunchFailure)
            .says("{who} could not load a library: {what}")
            .advice("load the modules that the extension was built with in the job script")
            .detail(Detail::Environment)
            .matches("ImportError: libmpi.so.40: cannot open shared object file: No such file or directory"),
        row("python.interrupt", "KeyboardInterrupt")
            .regex(r"(?-i:KeyboardInterrupt)\b")
            .clue(Cancelled)
            .says("{who} was interrupted")
            .matches("KeyboardInterrupt"),
        row("python.fault", "Fatal Python error: ")
            .regex(r"Fatal Python error: {signal_words}")
            .ending()
            .body(Body::PythonStack)
            .matches("Fatal Python error: Segmentation fault"),
        row("python.fatal", "Fatal Python error: ")
            .regex(r"Fatal Python error: (?P<reason>\w+: .*)")
            .fatal(ApplicationError)
            .says("{who} met a fatal Python error: {reason}")
            .matches(
                "Fatal Python error: init_fs_encoding: failed to get the Python codec of the filesystem \
                 encoding",
            ),
        row("python.child", " died with <Signals.")
            .regex(r"died with <Signals\.{signal}")
            .ending()
            .unsure()
            .by(Launcher)
            .matches("subprocess.CalledProcessError: Command './ocean' died with <Signals.SIGSEGV: 11>."),
        row("python.script", ": can't open file '")
            .regex(r"python[\d.]*: (?P<reason>can't open file.*)")
            .fatal(LaunchFailure)
            .says("Python could not open the script")
            .advice("check the script's path, and the directory that the job starts in")
            .matches("python3: can't open file '/run/fit.py': [Errno 2] No such file or directory"),
        row("mpi4py.misuse", "MPI.Exception: ")
            .regex(concat!(
                r"MPI\.Exception: (?P<what>MPI_ERR_(?:TRUNCATE|RANK|COUNT|TYPE|TAG|COMM|ROOT|ARG",
                r"|BUFFER|OP|WIN|REQUEST|OTHER|INTERN)|Message truncated|Invalid \w+|Other MPI error)",
            ))
            .clue(MpiError)
            .says("{who} made an MPI call that failed: {what}")
            .matches("mpi4py.MPI.Exception: MPI_ERR_TRUNCATE: message truncated"),
    ]
}

static EXCEPTIONS: Topics = LazyLock::new(|| {
    vec![
        topic(r"^(?:ModuleNotFound|Import)Error|DistributionNotFound|PackageNotFound")
            .detail(Detail::Environment)
            .advice(
                "activate the environment that has it in the job script, and check there which \
                 interpreter runs (`which python`)",
            )
            .matches("ModuleNotFoundError: No module named 'tides'"),
        topic(concat!(
            r"^(?:\w+\.)*(?:JSONDecode|Parser|Scanner|TOMLDecode|EmptyData|Unpickling",
            r"|UnicodeDecode)Error",
        ))
        .detail(Detail::BadInput)
        .advice(
            "a file that it read is damaged or in another format: the stack shows which one it was \
                 reading",
        )
        .matches("json.decoder.JSONDecodeError: Expecting value: line 1 column 1"),
        topic(r"^(?:Syntax|Indentation|Tab)Error")
            .advice(
                "correct that line, and check that the job runs the Python version that the code was \
                 written for",
            )
            .matches("SyntaxError: invalid syntax"),
        topic(concat!(
            r"size mismatch for|(?:Missing|Unexpected) key\(s\) in state_dict",
            r"|in loading state_dict",
        ))
        .advice("the checkpoint is of another model or configuration than the one that was built")
        .matches("RuntimeError: Error(s) in loading state_dict for Net:"),
        topic(r"Expected to have finished reduction")
            .advice(
                "some parameters got no gradient on this rank: use them in the loss, or pass \
                 find_unused_parameters=True",
            )
            .matches("RuntimeError: Expected to have finished reduction in the prior iteration"),
        topic(r"to be on the same device")
            .advice("move the model and its inputs to this rank's device; the stack shows the operation")
            .matches("RuntimeError: Expected all tensors to be on the same device"),
    ]
});
