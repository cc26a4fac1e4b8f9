//! End-to-end tests of the commands, and of the library that they call.

mod alloc;
mod bench;
mod capture;
mod compilers;
mod faulty;
mod library;
mod lower_bound;
mod outputs;
mod programs;
mod run;
mod target;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};
use ralab::Workbench;
use tempfile::TempDir;

/// Makes this program the command line, with the faulty allocator added.
const CLI_MODE_VARIABLE: &str = "RALAB_COMMANDS_TEST";

/// A trial for each function, which gets an empty working directory.
macro_rules! trials {
    ($($test:path),* $(,)?) => {
        [$(Trial::test(stringify!($test), || {
            $test(&TestDirectory(TempDir::new()?));
            Ok(())
        })),*]
    };
}

fn main() -> ExitCode {
    if std::env::var_os(CLI_MODE_VARIABLE).is_some() {
        return Workbench::default().with_optional(faulty::kind()).main();
    }
    let rust_only_tests = trials![
        alloc::writes_mir_or_text_with_any_line_ending,
        alloc::invalid_input_is_located_and_preserves_the_output,
        alloc::narrowed_register_files_stay_allocatable,
        target::prints_each_section_of_a_target,
        bench::the_sample_needs_no_tools,
        bench::only_times_depend_on_jobs,
        bench::faults_become_rows,
        lower_bound::the_lower_bound_follows_the_settings,
        bench::invalid_function_or_file_does_not_stop_the_run,
        bench::an_interrupted_run_resumes,
        bench::merged_shards_equal_an_unsharded_run,
        bench::sweeps_are_plotted_and_can_be_repeated,
        bench::diff_fails_on_a_regression,
        bench::names_are_escaped,
        bench::invalid_arguments_are_reported,
        bench::diff_reads_results_saved_by_a_spreadsheet,
        bench::corrupt_journal_entries_are_recomputed,
        bench::custom_columns_survive_resume_merge_and_diff,
        bench::help_lists_the_cost_names,
        compilers::invalid_variables_are_named,
        compilers::a_compiler_cache_is_refused,
        compilers::rustc_queries_pass_through_in_each_form,
        capture::a_cargo_build_is_captured,
        capture::a_cargo_package_is_an_input,
        library::hangs_and_panics_become_rows,
        library::written_results_equal_those_of_the_command,
        library::loaded_functions_are_not_read_again,
        library::unreadable_inputs_are_reported,
        outputs::bench_keeps_the_experiment_file,
        outputs::generated_files_never_replace_user_files,
        outputs::named_outputs_never_replace_inputs,
        outputs::output_extensions_match_the_format,
        outputs::a_locked_output_directory_is_refused,
        outputs::printed_commands_accept_leading_dashes,
    ];
    let llvm_tests = trials![
        capture::equal_names_rebuilds_and_parallel_jobs_lose_nothing,
        capture::a_captured_module_gets_the_allocation_of_the_real_build,
        capture::a_profile_gives_entry_counts_and_the_program_cost,
        capture::a_compilation_database_is_an_input,
        compilers::clang_calls_without_code_generation_pass_through,
        compilers::every_form_of_clang_call_is_allocated,
        compilers::the_variables_select_the_allocation,
        compilers::functions_left_to_llvm_are_named,
        compilers::clang_lto_is_allocated_or_refused,
        compilers::a_cmake_project_with_exceptions_passes_its_tests,
        compilers::cargo_rebuilds_exactly_when_the_allocator_changes,
        compilers::doctests_are_allocated_or_reported,
        compilers::rustc_lto_is_allocated,
        programs::each_language_is_an_input,
        programs::a_program_runs_on_each_machine,
        programs::corpus_programs_run,
        programs::the_validation_set_runs,
        programs::corrupt_cached_bitcode_is_rebuilt,
        programs::allocated_mir_runs_on_each_machine,
        programs::the_allocated_mir_of_corpus_programs_runs,
        programs::a_concurrent_run_is_refused,
        programs::differing_output_is_distinguished_from_nondeterminism,
        programs::run_keeps_user_files,
        programs::read_modify_write_counts_as_a_read_and_a_write,
        programs::the_corpus_builds_for_wasm32,
        run::spill_code_is_counted_without_changing_the_code,
        run::builds_are_interleaved_and_identical_ones_do_not_differ,
        run::exceptions_asm_goto_thread_locals_and_ir_run,
        run::a_make_project_is_rebuilt_in_a_copy,
        run::a_cargo_project_runs,
        run::every_build_uses_the_training_profile,
        run::the_library_runs_programs_with_an_added_allocator,
    ];
    let llvm_tests = llvm_tests.map(|trial| trial.with_kind("needs LLVM 22").with_ignored_flag(true));
    libtest_mimic::run(&Arguments::from_args(), rust_only_tests.into_iter().chain(llvm_tests).collect())
        .exit_code()
}

type Row = HashMap<String, String>;

struct TestDirectory(TempDir);

impl TestDirectory {
    fn build_command(&self, line: &str) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(shlex::split(line).unwrap()).env(CLI_MODE_VARIABLE, "1").current_dir(&self.0);
        command
    }

    /// Runs a command line, which must exit with `status`, and returns all that it prints.
    fn run_ralab(&self, line: &str, status: i32) -> String {
        run_command(&mut self.build_command(line), status)
    }

    fn get_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        ralab_llvm::files::write_whole(&self.get_path(name), text).unwrap();
    }

    fn read_csv(&self, name: &str) -> Vec<Row> {
        csv::Reader::from_path(self.get_path(name)).unwrap().deserialize().map(Result::unwrap).collect()
    }

    /// The results in the output directory `out`, without the time columns.
    fn read_results(&self, out: &str) -> Vec<Row> {
        let mut rows = self.read_csv(&format!("{out}/results.csv"));
        rows.iter_mut().for_each(|row| row.retain(|column, _| !column.ends_with("_ns")));
        assert!(!rows.is_empty());
        rows
    }
}

fn run_command(command: &mut Command, status: i32) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{text}");
    text
}

fn get_sample_mir(program: &str) -> &'static str {
    workloads::sample::get_input_mir(Default::default(), program).unwrap()
}

#[track_caller]
fn assert_contains(output: &str, expected: &str) {
    assert!(output.contains(expected), "`{expected}` is not in:\n{output}");
}
