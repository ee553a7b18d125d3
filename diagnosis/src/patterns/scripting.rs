//! Perl, Ruby, Lua, Octave, MATLAB and Go, and the tools that run workflows.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        // A warning has the same ending, so only the words of the usual `die` count.
        row("perl.die", ".pl line |.pm line |Died at ")
            .regex(r"(?-i:^(?P<reason>(?:Died|Can't|Cannot|Could not|Unable|Error|ERROR|Failed|Illegal division|Undefined sub)\b.*?) ?at \S+ line \d+[.,])")
            .error(ApplicationError)
            .unsure()
            .says("{who} died in Perl: {reason}")
            .matches("Can't open tides.dat: No such file or directory at prepare.pl line 12.")
            .rejects("Use of uninitialized value $depth in addition (+) at prepare.pl line 12."),
        row("ruby.exception", "undefined method|in `<main>'|in '<main>'")
            .regex(r"(?-i:^\S+\.rb:\d+:in \S+: (?P<reason>.+ \((?:\w+::)*\w+Error\)))")
            .error(ApplicationError)
            .says("{who} raised {reason}")
            .matches("fit.rb:3:in `<main>': undefined method `depth' for nil (NoMethodError)"),
        row("lua.error", "stack traceback:")
            .regex(r"^\S+: (?P<reason>.+)\nstack traceback:")
            .error(ApplicationError)
            .says("{who} raised {reason}")
            .matches("lua: fit.lua:3: attempt to index a nil value\nstack traceback:"),
        row("octave.error", "error: called from")
            .regex(r"(?-i:^error): (?P<reason>.+)\nerror: called from")
            .error(ApplicationError)
            .says("{who} raised {reason}")
            .matches("error: 'depth' undefined\nerror: called from\n    fit at line 3 column 5"),
        row("matlab.error", "Error in |Error using ")
            .regex(r"(?-i:(?:^Error using .+\n)?^(?P<reason>.+)\nError in [\w./>]+ \(line \d+\))")
            .error(ApplicationError)
            .says("{who} raised {reason}")
            .matches("Index exceeds the number of array elements.\n\nError in fit (line 12)")
            .rejects("Error in energy: 0.003"),
        row("go.panic", "goroutine ")
            .regex(r"(?-i:^(?:panic|fatal error): (?P<reason>.+)(?:\n.*){0,3}?\ngoroutine \d+ \[)")
            .error(ApplicationError)
            .says("{who} panicked: {reason}")
            .matches("panic: runtime error: index out of range [5] with length 3\n\ngoroutine 1 [running]:"),
        // These only pass on that a command failed, whose own words stand before them.
        row("workflow.step_failed", "Error in rule |Error executing process > ")
            .regex(r"(?-i:Error in (?P<what>rule \w+):|Error executing (?P<what>process > '.*'))")
            .error(ApplicationError)
            .unsure()
            .by(Launcher)
            .speaker(Speaker::Shell)
            .says("a step of the workflow failed: {what}")
            .matches("Error in rule align:\n    jobid: 3")
            .matches("ERROR ~ Error executing process > 'align (1)'"),
    ]
}
