//! What jobs print, in the formats of real programs, with seeded numbers.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use fastrand::Rng;

pub const LOG_BYTES: usize = 256_000_000;
/// A log repeats this much text, which is far more than a CPU's own cache or branch predictor holds.
const UNIQUE_BYTES: usize = 8_000_000;
pub const STORM_RANKS: u32 = 8192;

pub struct Output {
    pub name: &'static str,
    /// What is printed in one step.
    step: fn(u32, &mut Rng) -> String,
}

pub const MIX: [Output; 8] = [
    Output { name: "LAMMPS", step: lammps },
    Output { name: "Quantum ESPRESSO", step: espresso },
    Output { name: "OpenFOAM", step: openfoam },
    Output { name: "training loop", step: training },
    Output { name: "\"error\" on every line", step: residuals },
    Output { name: "storm of MPI errors", step: |step, _| mpi_error(step % STORM_RANKS) },
    Output { name: "progress bars", step: progress_bar },
    Output { name: "lines of a megabyte", step: long_line },
];

impl Output {
    pub fn text(&self) -> String {
        let (mut text, mut random) = (String::new(), Rng::with_seed(1));
        for step in 0.. {
            if text.len() >= UNIQUE_BYTES {
                break;
            }
            text += &(self.step)(step, &mut random);
        }
        text
    }

    pub fn write(&self, path: &Path, ending: &str) {
        let (mut log, text) = (File::create(path).expect("a file"), self.text());
        for part in std::iter::repeat_n(text.as_str(), LOG_BYTES / text.len()).chain([ending]) {
            log.write_all(part.as_bytes()).expect("room for the log");
        }
        // Writing back would otherwise run during the measurement.
        log.sync_all().expect("a working disk");
    }
}

fn numbers<const N: usize>(random: &mut Rng) -> [f64; N] {
    [(); N].map(|()| random.f64())
}

fn lammps(step: u32, random: &mut Rng) -> String {
    let [a, b, c] = numbers(random);
    let mut text = format!(
        "Per MPI rank memory allocation (min/avg/max) = {a:.3} | {b:.3} | {c:.3} Mbytes
   Step          Temp          E_pair         E_mol          TotEng         Press     \n"
    );
    for line in 0..40 {
        let [a, b, c, d] = numbers(random);
        text += &format!(
            "{:>10} {a:<14.7} {:<14.7} {:<14} {:<14.7} {d:<14.7}\n",
            step * 4000 + line * 100,
            -6.0 * b,
            0,
            -4.0 * c
        );
    }
    text + &format!(
        "WARNING: Bond/angle/dihedral extent > half of periodic box length (src/domain.cpp:936)
Loop time of {a:.5} on 64 procs for 4000 steps with 32000 atoms

Performance: {b:.3} tau/day, {c:.3} timesteps/s
99.6% CPU use with 64 MPI tasks x 1 OpenMP threads

MPI task timing breakdown:
Section |  min time  |  avg time  |  max time  |%varavg| %total
---------------------------------------------------------------
Pair    | {a:<10.5} | {b:<10.5} | {c:<10.5} |   1.2 | 81.37
Comm    | {c:<10.5} | {a:<10.5} | {b:<10.5} |   4.0 | 11.02

Total # of neighbors = 1202833
Neighbor list builds = 200
Dangerous builds not checked
"
    )
}

fn espresso(step: u32, random: &mut Rng) -> String {
    let [a, b, c, d] = numbers(random);
    let mut text = format!(
        "
     iteration #{:>3}     ecut=    40.00 Ry     beta= 0.70
     Davidson diagonalization with overlap
     c_bands:  1 eigenvalues not converged
     ethr = {a:9.2E},  avg # of iterations = {:4.1}

     negative rho (up, down): {b:10.3E} 0.000E+00

     total cpu time spent up to now is {:10.1} secs

     total energy              = {:17.8} Ry
     estimated scf accuracy    < {d:17.8} Ry
",
        step % 12 + 1,
        9.0 * b,
        f64::from(step) * 7.3,
        -900.0 * c
    );
    if step % 12 == 11 {
        text += "\n     convergence has been achieved in  12 iterations\n\n     Forces acting on atoms (cartesian axes, Ry/au):\n\n";
        for atom in 1..=32 {
            let [x, y, z] = numbers(random);
            text += &format!("     atom {atom:>4} type  1   force = {x:14.8}{y:14.8}{z:14.8}\n");
        }
        text += &format!(
            "\n     Energy error            = {a:12.1E} Ry\n     Gradient error          = {b:12.1E} Ry/Bohr\n"
        );
    }
    text
}

fn openfoam(step: u32, random: &mut Rng) -> String {
    let [a, b, c] = numbers(random);
    let mut text = format!(
        "Courant Number mean: {a:.6} max: {b:.6}\nTime = {:.3}\n\nPIMPLE: iteration 1\n",
        f64::from(step) / 200.0
    );
    for (solver, field) in
        [("smoothSolver", "Ux"), ("smoothSolver", "Uy"), ("GAMG", "p"), ("GAMG", "p"), ("smoothSolver", "k")]
    {
        let ([a, b], count) = (numbers(random), random.u8(1..40));
        text += &format!(
            "{solver}:  Solving for {field}, Initial residual = {a:.6}, Final residual = {:.5e}, No Iterations {count}\n",
            b * 1e-6
        );
        if field == "p" {
            text += &format!(
                "time step continuity errors : sum local = {:.5e}, global = {:.5e}, cumulative = {:.5e}\n",
                a * 1e-9,
                b * 1e-19,
                c * 1e-17
            );
        }
    }
    text + &format!(
        "bounding k, min: {:.5e} max: {b:.5} average: {c:.5}\nExecutionTime = {step}.31 s  ClockTime = {step} s\n\n",
        -a
    )
}

fn training(step: u32, random: &mut Rng) -> String {
    let ([a, b, c], rank) = (numbers(random), random.u8(..64));
    let time = format!(
        "2026-03-01 {:02}:{:02}:{:02},{:03}",
        step / 3600 % 24,
        step / 60 % 60,
        step % 60,
        random.u16(..1000)
    );
    match step % 50 {
        0 => format!(
            "[{time}] [INFO] [rank {rank}] validation error: {a:.4}, top-5 error: {b:.4}, saving checkpoint to /scratch/run/step_{step}.pt\n"
        ),
        25 => format!(
            "[rank{rank}]: /opt/venv/lib/python3.12/site-packages/torch/amp/grad_scaler.py:132: UserWarning: Gradient overflow. Skipping step\n"
        ),
        _ => format!(
            "[{time}] [INFO] [rank {rank}] epoch {} | iteration {step}/500000 | loss: {a:.6} | grad norm: {b:.3} | lr: {:.3e} | \
             number of nan iterations: 0 | CUDA memory allocated: {:.1} GB\n",
            step / 5000,
            c * 1e-4,
            c * 80.0
        ),
    }
}

fn residuals(step: u32, random: &mut Rng) -> String {
    let [a, b] = numbers(random);
    format!(
        "step {step} rank {} residual {:.1}e-08 error {:.1}e-03\n",
        random.u16(..512),
        1.0 + 8.0 * a,
        1.0 + 8.0 * b
    )
}

/// What one rank of Open MPI prints for a message that is too long.
pub fn mpi_error(rank: u32) -> String {
    let tag = format!("[node{:03}:{}] ***", rank / 128, 41_000 + rank % 128);
    format!(
        "{tag} An error occurred in MPI_Bcast
{tag} reported by process [3245670401,{rank}]
{tag} on communicator MPI_COMM_WORLD
{tag} MPI_ERR_TRUNCATE: message truncated
{tag} MPI_ERRORS_ARE_FATAL (processes in this communicator will now abort,
{tag}    and potentially your MPI job)
"
    )
}

fn progress_bar(step: u32, random: &mut Rng) -> String {
    let (done, [loss, rate]) = (step % 5000, numbers(random));
    let bar = "█".repeat(done as usize / 250);
    let end = if done == 4999 { "\n" } else { "" };
    format!(
        "\rEpoch {}: {:>3}%|{bar:<20}| {done}/5000 [01:12<03:40, {:.2}it/s, loss={loss:.3}]{end}",
        step / 5000,
        done / 50,
        20.0 * rate
    )
}

fn long_line(_: u32, random: &mut Rng) -> String {
    let mut line = String::from("[");
    while line.len() < 1_000_000 {
        let [a, b] = numbers(random);
        line += &format!(
            "{{\"rank\": {}, \"residual\": {a:.6}, \"error\": {b:.3e}, \"status\": \"ok\"}}, ",
            random.u16(..512)
        );
    }
    line + "{}]\n"
}
