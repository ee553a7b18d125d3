//! The Java virtual machine.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row("java.heap", "OutOfMemoryError: ")
            .regex(concat!(
                r"(?P<reason>java\.lang\.OutOfMemoryError:? (?:Java heap space",
                r"|GC overhead limit exceeded))",
            ))
            .error(AllocationFailed)
            .detail(Detail::RuntimeLimit)
            .body(Body::JavaStack)
            .says("{who} filled its Java heap")
            .advice(
                "raise -Xmx, which limits the heap whatever memory the job has; keep it a fifth below \
                 the job's memory",
            )
            .matches("Exception in thread \"main\" java.lang.OutOfMemoryError: Java heap space"),
        row("java.other_limit", "OutOfMemoryError: ")
            .regex(concat!(
                r"(?P<reason>java\.lang\.OutOfMemoryError: (?:Metaspace|Compressed class|Direct buffer",
                r"|Cannot reserve).*)",
            ))
            .error(AllocationFailed)
            .detail(Detail::RuntimeLimit)
            .says("{who} reached a memory limit of the JVM")
            .advice("raise -XX:MaxMetaspaceSize or -XX:MaxDirectMemorySize, whichever the message names")
            .matches("java.lang.OutOfMemoryError: Metaspace"),
        row("java.no_room", "Could not reserve enough space for|memory for the Java Runtime Environment")
            .fatal(AllocationFailed)
            .says("{who} was refused the memory that its JVM asked for")
            .advice("lower -Xmx and -Xms, or raise the job's memory and `ulimit -v`")
            .matches("# There is insufficient memory for the Java Runtime Environment to continue."),
        row("java.uncaught", "Exception in thread \"")
            .regex(r#"Exception in thread "[^"\n]*" (?P<reason>(?:\w+\.)+\w+.*)"#)
            .unless(r"OutOfMemoryError")
            .error(ApplicationError)
            .body(Body::JavaStack)
            .topics(&EXCEPTIONS)
            .says("{who} did not catch {reason}")
            .matches("Exception in thread \"main\" java.lang.IllegalStateException: the mesh has no cells"),
        row(
            "java.no_program",
            "Could not find or load main class|Unable to access jarfile|no main manifest attribute",
        )
        .regex(concat!(
            r"(?P<reason>(?:Could not find or load main class|Unable to access jarfile",
            r"|no main manifest attribute).*)",
        ))
        .fatal(LaunchFailure)
        .detail(Detail::Environment)
        .says("Java could not start: {reason}")
        .advice(
            "check the class's name with its package, and the class path or the jar's path from the \
                 job's directory",
        )
        .matches("Error: Could not find or load main class Ocean"),
        row("java.bad_option", "Could not create the Java Virtual Machine")
            .regex(r"(?:^{reason}\n)?Error: Could not create the Java Virtual Machine")
            .fatal(LaunchFailure)
            .says("Java refused its options")
            .advice("correct the option that it names; JAVA_TOOL_OPTIONS and _JAVA_OPTIONS count too")
            .matches("Invalid maximum heap size: -Xmx4GB\nError: Could not create the Java Virtual Machine."),
        row("java.crash", "detected by the Java Runtime Environment")
            .regex(concat!(
                r"by the Java Runtime Environment:[\s#]*(?P<signal>SIG\w+) \(0x\w+\) at pc=\w+, pid=",
                r"{pid}",
            ))
            .ending()
            .advice(
                "the hs_err_pid file that the JVM wrote names the native frame and the Java frames \
                 above it",
            )
            .matches(
                "# A fatal error has been detected by the Java Runtime Environment:\n#\n\
                 #  SIGSEGV (0xb) at pc=0x7f00, pid=4100, tid=4101",
            ),
    ]
}

static EXCEPTIONS: Topics = LazyLock::new(|| {
    vec![
        topic(r"UnsupportedClassVersion")
            .detail(Detail::Environment)
            .advice("the program was built for a newer Java: load that version's module in the job script")
            .matches("java.lang.UnsupportedClassVersionError: Ocean"),
        topic(r"NoClassDefFound|ClassNotFound|NoSuchMethodError|UnsatisfiedLink")
            .detail(Detail::Environment)
            .advice("add the jar or library that holds it to the class path or to java.library.path")
            .matches("java.lang.NoClassDefFoundError: org/tides/Table"),
        topic(r"StackOverflowError")
            .detail(Detail::RuntimeLimit)
            .advice("look for endless recursion, or raise -Xss")
            .matches("java.lang.StackOverflowError"),
    ]
});
