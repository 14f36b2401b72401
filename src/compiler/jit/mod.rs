//! Turns IR into machine code with Cranelift.
//!
//! Every real is an `f64x2`. In ordinary code both lanes hold the same number, and in a loop whose passes are
//! independent they hold two passes, so one translation serves both.

mod calls;
mod control;
mod layout;
mod loops;
mod machine;
mod memory;
mod operations;
mod outline;
mod rounding;

use std::mem::ManuallyDrop;
use std::sync::{Arc, LazyLock};

use cranelift::codegen::isa::OwnedTargetIsa;
use cranelift::prelude::{Configurable, FunctionBuilder, FunctionBuilderContext, settings};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};

use self::control::Translator;
use self::layout::Layout;
use self::machine::EntryPoint;
pub use self::machine::Machine;
use super::ir::Program;

/// A compiled program. Its code points into the program, which it therefore keeps.
pub struct Code {
    program: Arc<Program>,
    layout: Layout,
    /// `main`, then each function.
    entries: Vec<EntryPoint>,
    module: ManuallyDrop<JITModule>,
}

// SAFETY: once compiled, the module is not touched until it is dropped.
unsafe impl Sync for Code {}

static TARGET: LazyLock<Result<OwnedTargetIsa, String>> = LazyLock::new(|| {
    let mut flags = settings::builder();
    let verifier = if cfg!(any(test, debug_assertions)) { "true" } else { "false" };
    let choices = [
        // Our own passes do what matters; Cranelift's take long and lengthen the lives of registers.
        ("opt_level", "none"),
        ("enable_verifier", verifier),
        ("unwind_info", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ];
    for (name, choice) in choices {
        flags.set(name, choice).map_err(|error| error.to_string())?;
    }
    cranelift_native::builder()?.finish(settings::Flags::new(flags)).map_err(|error| error.to_string())
});

impl Code {
    /// What Cranelift is given for a program. Addresses differ from run to run, so they are shown as 0.
    pub fn listing(program: &Program) -> Result<String, String> {
        let (outlined, reentrant) = (outline::outline(program), program.functions.len());
        let program = outlined.as_ref().unwrap_or(program);
        let (isa, layout) = (TARGET.clone()?, Layout::of(program, reentrant));
        let list = |body| {
            let (mut function, mut scratch) = (cranelift::codegen::ir::Function::new(), FunctionBuilderContext::new());
            function.signature = calls::signature(&*isa, 2);
            let builder = FunctionBuilder::new(&mut function, &mut scratch);
            let mut translator = Translator::new(builder, &*isa, program, &layout, false);
            translator.hides_addresses = true;
            translator.function(body);
            function.display().to_string()
        };
        Ok(program.bodies().map(list).collect())
    }

    /// Unless `careful`, a `StrongMultiply` in `main` may give NaN where it should give 0.
    ///
    /// Fails only on a machine that Cranelift does not support, or through a bug.
    pub fn compile(program: Arc<Program>, careful: bool) -> Result<Self, String> {
        let module = JITModule::new(JITBuilder::with_isa(TARGET.clone()?, default_libcall_names()));
        let reentrant = program.functions.len();
        let program = outline::outline(&program).map_or(program, Arc::new);
        let (layout, module) = (Layout::of(&program, reentrant), ManuallyDrop::new(module));
        let mut code = Self { program, layout, entries: Vec::new(), module };
        code.define(careful).map_err(|error| format!("{error:?}"))?;
        Ok(code)
    }

    fn define(&mut self, careful: bool) -> Result<(), Box<cranelift_module::ModuleError>> {
        let (mut context, mut scratch) = (self.module.make_context(), FunctionBuilderContext::new());
        let mut functions = Vec::new();
        for (number, body) in self.program.bodies().enumerate() {
            context.func.signature = calls::signature(self.module.isa(), 2);
            let builder = FunctionBuilder::new(&mut context.func, &mut scratch);
            // A solver would take a NaN in its system's Jacobian for a failure, so functions get no second chance.
            let careful = careful || !self.layout.is_main(number);
            Translator::new(builder, self.module.isa(), &self.program, &self.layout, careful).function(body);
            let function = self.module.declare_anonymous_function(&context.func.signature)?;
            self.module.define_function(function, &mut context)?;
            self.module.clear_context(&mut context);
            functions.push(function);
        }
        self.module.finalize_definitions()?;
        let addresses = functions.into_iter().map(|function| self.module.get_finalized_function(function));
        // SAFETY: each function was given the signature of `EntryPoint`, in the platform's calling convention.
        self.entries =
            addresses.map(|address| unsafe { std::mem::transmute::<*const u8, EntryPoint>(address) }).collect();
        Ok(())
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: machines borrow the code, so none of it is running, and the module is not used again.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}
