//! One thread's memory for running compiled code, and the Rust functions that the code calls.
//!
//! The code and these functions reach the machine through one raw pointer, and no reference to it is held across a
//! call back into the code. Pointers and lengths that the code passes are valid because the IR checks its indices.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::Code;
use super::layout::Home;
use crate::compiler::ir::host::{Caller, Halt, Host, MOST_CALLS, MOST_ELEMENTS, SolveSizes, System, with_stack};
use crate::compiler::ir::{Buffer, Fragment, Function, Number, Solve, Statement};
use crate::interface::density::Rng;
use crate::interface::interrupt;
use crate::math::random::Draw;
use crate::math::routines;
use crate::math::special::Kernel;

/// 0, or a `Halt`.
pub type Status = u64;
/// A compiled function, which takes the machine and the slots of its depth of calls.
pub type EntryPoint = unsafe extern "C" fn(*mut Machine, *mut HeapSlot) -> Status;

/// A growable buffer. Compiled code reads the first two fields.
#[repr(C)]
pub struct HeapSlot {
    pub start: *mut u64,
    pub length: usize,
    elements: Vec<u64>,
}

#[repr(C)]
pub struct Machine<'a> {
    pub(super) target: f64,
    pub(super) input: *const f64,
    pub(super) output: *mut f64,
    pub(super) global_slots: *mut HeapSlot,
    /// The interrupt flag of the thread that made the machine, which `_flag` keeps alive.
    pub(super) interrupt: *const bool,
    _flag: Arc<AtomicBool>,
    code: &'a Code,
    globals: Vec<HeapSlot>,
    frames: Vec<Vec<HeapSlot>>,
    depth: usize,
    elements: usize,
    rng: *mut Rng,
    pub host: Host,
}

// SAFETY: the pointers lead into the machine's own heap memory, or are set afresh by each run.
unsafe impl Send for Machine<'_> {}

fn slots(count: usize) -> Vec<HeapSlot> {
    (0..count).map(|_| HeapSlot { start: std::ptr::dangling_mut(), length: 0, elements: Vec::new() }).collect()
}

fn status(result: Result<(), Halt>) -> Status {
    result.map_or_else(|halt| halt as Status, |()| 0)
}

fn outcome(status: Status) -> Result<(), Halt> {
    const HALTS: [Halt; 5] = [Halt::Rejected, Halt::Fatal, Halt::Interrupted, Halt::TooLarge, Halt::TooDeep];
    if status == 0 {
        Ok(())
    } else {
        Err(HALTS.into_iter().find(|&halt| halt as Status == status).unwrap_or(Halt::Bug))
    }
}

impl<'a> Machine<'a> {
    pub fn new(code: &'a Code) -> Self {
        let (mut globals, flag) = (slots(code.layout.globals), interrupt::flag());
        Self {
            target: 0.0,
            input: std::ptr::null(),
            output: null_mut(),
            global_slots: globals.as_mut_ptr(),
            interrupt: flag.as_ptr(),
            _flag: flag,
            code,
            globals,
            frames: Vec::new(),
            depth: 0,
            elements: 0,
            rng: null_mut(),
            host: Host::default(),
        }
    }

    /// Returns the log density.
    #[inline]
    pub fn run(&mut self, input: &[f64], output: &mut [f64], rng: &mut Rng) -> Result<f64, Halt> {
        let [inputs, outputs] = self.code.layout.arguments;
        if input.len() < inputs || output.len() < outputs {
            return Err(Halt::Bug);
        }
        (self.target, self.input, self.output, self.rng) = (0.0, input.as_ptr(), output.as_mut_ptr(), rng);
        self.host.routines.forget();
        // SAFETY: the arguments are as long as the program declares, and the slots are those of its layout.
        outcome(unsafe { self.code.entries[0](self, null_mut()) }).map(|()| self.target)
    }

    /// The contents of a shared buffer after a run.
    pub fn take(&mut self, buffer: Buffer) -> Vec<u64> {
        let Home::Global(at) = self.code.layout.homes[buffer.index()] else { return Vec::new() };
        self.globals[at].length = 0;
        std::mem::take(&mut self.globals[at].elements)
    }

    fn shared(&self, buffer: Buffer) -> *mut f64 {
        let Home::Global(at) = self.code.layout.homes[buffer.index()] else { unreachable!("the buffer is shared") };
        // SAFETY: the layout numbered the slots.
        unsafe { (*self.global_slots.add(at)).start.cast() }
    }
}

/// Grows a slot to `length` with zeros, or, if `refills` is not 0, gives it exactly that many copies of `fill`.
pub unsafe extern "C" fn allocate(
    machine: *mut Machine,
    slot: *mut HeapSlot,
    length: usize,
    refills: u64,
    fill: u64,
) -> Status {
    // SAFETY: see the module's comment. The slot is on the heap, apart from the machine.
    let (total, slot) = unsafe { (&mut (*machine).elements, &mut *slot) };
    match total.saturating_sub(slot.length).checked_add(length).filter(|&total| total <= MOST_ELEMENTS) {
        Some(new_total) => *total = new_total,
        None => return Halt::TooLarge as Status,
    }
    if refills != 0 {
        slot.elements.clear();
    }
    if slot.elements.try_reserve(length.saturating_sub(slot.elements.len())).is_err() {
        return Halt::TooLarge as Status;
    }
    slot.elements.resize(length, fill);
    (slot.start, slot.length) = (slot.elements.as_mut_ptr(), length);
    0
}

pub unsafe extern "C" fn fill(start: *mut u64, length: usize, bits: u64) -> Status {
    // SAFETY: see the module's comment.
    let elements = unsafe { from_raw_parts_mut(start, length) };
    // The first becomes a call of `memset`.
    if bits == 0 {
        elements.fill(0)
    } else {
        elements.fill(bits)
    }
    0
}

pub unsafe extern "C" fn map(kernel: *const (), input: *const f64, output: *mut f64, length: usize) -> Status {
    // SAFETY: see the module's comment. The code passes back the address of a kernel.
    unsafe {
        std::mem::transmute::<*const (), Kernel>(kernel)(
            from_raw_parts(input, length),
            from_raw_parts_mut(output, length),
        )
    };
    0
}

pub unsafe extern "C" fn call(machine: *mut Machine, function: u64) -> Status {
    // SAFETY: see the module's comment.
    status(unsafe { deeper(machine, |frame| outcome(entry(machine, Function(function as u32))(machine, frame))) })
}

unsafe fn entry(machine: *mut Machine, function: Function) -> EntryPoint {
    // SAFETY: see the module's comment.
    unsafe { (*machine).code }.entries[1 + function.index()]
}

/// Runs `body` with the slots of the next depth of calls.
unsafe fn deeper(machine: *mut Machine, body: impl FnOnce(*mut HeapSlot) -> Result<(), Halt>) -> Result<(), Halt> {
    // SAFETY: see the module's comment.
    let this = unsafe { &mut *machine };
    if this.depth == MOST_CALLS {
        return Err(Halt::TooDeep);
    } else if interrupt::is_requested() {
        return Err(Halt::Interrupted);
    } else if this.frames.len() == this.depth {
        this.frames.push(slots(this.code.layout.frame_slots));
    }
    let frame = this.frames[this.depth].as_mut_ptr();
    this.depth += 1;
    let ended = with_stack(|| body(frame));
    // SAFETY: as above.
    unsafe { (*machine).depth -= 1 };
    ended
}

/// The bits of a uniform or a normal draw, which take less time than a way through `perform` would.
pub unsafe extern "C" fn draw<const IS_NORMAL: bool>(machine: *mut Machine) -> u64 {
    let draw = if IS_NORMAL { Draw::Normal } else { Draw::Uniform };
    // SAFETY: see the module's comment.
    draw.sample([0.0; 2], unsafe { &mut *(*machine).rng }).to_bits()
}

/// Runs a statement that has no machine code of its own. `calls::Translator::perform` lays out its operands.
pub unsafe extern "C" fn perform(machine: *mut Machine, statement: *const Statement, words: *mut u64) -> Status {
    // SAFETY: see the module's comment. A panic must not unwind into compiled code.
    status(
        catch_unwind(AssertUnwindSafe(|| unsafe { perform_statement(machine, &*statement, words) }))
            .unwrap_or(Err(Halt::Bug)),
    )
}

unsafe fn perform_statement(machine: *mut Machine, statement: &Statement, words: *mut u64) -> Result<(), Halt> {
    // SAFETY: see the module's comment. A routine's output overlaps none of its inputs.
    unsafe {
        let parts = |at: usize| {
            let [start, rows, columns] = *words.add(3 * at).cast::<[usize; 3]>();
            if start == 0 {
                (std::ptr::dangling_mut(), 0, rows, columns)
            } else {
                (start as *mut f64, rows * columns, rows, columns)
            }
        };
        let matrix = |at| {
            let (start, length, rows, columns) = parts(at);
            routines::Matrix { data: from_raw_parts(start, length), rows, columns }
        };
        let matrix_mut = |at| {
            let (start, length, ..) = parts(at);
            from_raw_parts_mut(start, length)
        };
        match statement {
            Statement::Routine { routine, inputs, .. } => {
                let count = inputs.len();
                routine.apply(
                    &[matrix(0), matrix(count - 1)][..count],
                    matrix_mut(count),
                    &mut (*machine).host.routines,
                );
            }
            Statement::RoutineAdjoint(call) => {
                let (count, scratch) = (call.inputs.len(), &mut (*machine).host.routines);
                let inputs = &[matrix(0), matrix(count - 1)][..count];
                call.routine.add_adjoint(
                    call.which,
                    inputs,
                    matrix(count),
                    matrix(count + 1),
                    matrix_mut(count + 2),
                    scratch,
                );
            }
            Statement::Solve(solve) => return deeper(machine, |frame| run_solver(machine, frame, solve, words)),
            Statement::Random { draw, .. } => *words = draw.sample(*words.cast(), &mut *(*machine).rng).to_bits(),
            Statement::Write { channel, fragment: Fragment::Text(text) } => (*machine).host.write(*channel, text),
            Statement::Write { channel, fragment: Fragment::Number(value) } => {
                let number = Number::from_bits((*machine).code.program.ty(*value), *words);
                (*machine).host.write(*channel, &number.to_string());
            }
            _ => return Err(Halt::Bug),
        }
    }
    Ok(())
}

unsafe fn run_solver(machine: *mut Machine, frame: *mut HeapSlot, solve: &Solve, words: *mut u64) -> Result<(), Halt> {
    // SAFETY: see the module's comment.
    unsafe {
        let [inputs, outputs, jacobian] = *words.cast::<[*mut f64; 3]>();
        let sizes = SolveSizes::new(*words.add(3).cast());
        let mut scratch = (*machine).host.solvers.pop().unwrap_or_default();
        let mut system = System::new(CompiledSystem { machine, slots: frame }, solve);
        let solved = solve.solver.solve(
            &mut system,
            &sizes.problem(solve, from_raw_parts(inputs, sizes.inputs)).hurried_if((*machine).host.is_hurried),
            from_raw_parts_mut(outputs, sizes.outputs),
            (!jacobian.is_null()).then(|| from_raw_parts_mut(jacobian, sizes.jacobian(solve))),
            &mut scratch,
        );
        (*machine).host.solvers.push(scratch);
        if solved.is_ok() && system.halt == Halt::Rejected { Ok(()) } else { Err(system.halt) }
    }
}

struct CompiledSystem<'a> {
    machine: *mut Machine<'a>,
    slots: *mut HeapSlot,
}

/// An element at a time: the code has just stored these singly, and a wider load would have to wait for them.
unsafe fn copy(from: *const f64, to: *mut f64, length: usize) {
    for at in 0..length {
        // SAFETY: the caller vouches for both.
        unsafe { to.add(at).write(from.add(at).read_volatile()) };
    }
}

impl Caller for CompiledSystem<'_> {
    #[inline]
    fn call(&mut self, function: Function, buffer: Buffer, argument: &[f64]) -> Result<(), Halt> {
        // SAFETY: see the module's comment.
        unsafe {
            copy(argument.as_ptr(), (*self.machine).shared(buffer), argument.len());
            outcome(entry(self.machine, function)(self.machine, self.slots))
        }
    }

    #[inline]
    fn read(&self, buffer: Buffer, into: &mut [f64]) {
        // SAFETY: see the module's comment.
        unsafe { copy((*self.machine).shared(buffer), into.as_mut_ptr(), into.len()) }
    }
}
