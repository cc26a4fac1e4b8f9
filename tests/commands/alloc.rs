use crate::{TestDirectory, assert_contains, get_sample_mir};

pub fn writes_mir_or_text_with_any_line_ending(directory: &TestDirectory) {
    directory.write("in.mir", get_sample_mir("hash"));
    directory.write("windows.txt", &format!("\u{feff}{}", get_sample_mir("hash").replace('\n', "\r\n")));
    directory.write("mac.txt", &format!("# A comment\n{}", get_sample_mir("hash")).replace('\n', "\r"));
    directory.run_ralab("alloc in.mir -a linear -o new/out.mir", 0);
    let allocated = directory.read("new/out.mir");
    assert_contains(&allocated, "type: spill-slot");
    assert_eq!(directory.run_ralab("alloc windows.txt -a linear --jobs 1", 0), allocated);
    assert_eq!(directory.run_ralab("alloc mac.txt -a linear", 0), format!("# A comment\n{allocated}"));

    directory.run_ralab("alloc in.mir -o out.ra", 0);
    directory.run_ralab("bench in.mir out.ra -a greedy", 0);
    let rows = directory.read_results("ralab-out");
    let spills = |workload| {
        Vec::from_iter(rows.iter().filter(|row| row["workload"] == workload).map(|row| &row["spills"]))
    };
    assert_eq!(spills("in"), spills("out"));
}

pub fn invalid_input_is_located_and_preserves_the_output(directory: &TestDirectory) {
    let mir = get_sample_mir("hash");
    let line = mir.lines().position(|line| line.contains(" = ADD32rr ")).unwrap() + 1;
    directory.write("good.mir", mir);
    directory.write("opcode.mir", &mir.replacen(" = ADD32rr ", " = NONSENSE ", 1));
    directory.write("cut.mir", &mir[..mir.len() * 2 / 3]);
    directory.write("x.c", "int f(void) { return 1; }");
    directory.write("out.mir", "earlier");
    // The file is sparse, so it uses no disk space.
    std::fs::File::create(directory.get_path("huge.mir")).unwrap().set_len(3 << 30).unwrap();
    for (arguments, status, expected) in [
        ("opcode.mir", 2, &*format!("opcode.mir:{line}: ")),
        ("cut.mir", 2, "cut.mir:"),
        ("huge.mir", 2, "huge.mir: the file is past the limit of 2 GiB"),
        ("absent.mir", 2, "cannot read absent.mir"),
        ("out.mir", 2, "would replace the input"),
        ("x.c --clang ./absent", 2, "./absent, named as clang, is not a program"),
        ("good.mir --target aarch64", 2, "is for x86_64"),
        ("good.mir -a faulty:fault=wrong", 1, "in compress: the checker rejects"),
    ] {
        assert_contains(&directory.run_ralab(&format!("alloc {arguments} -o out.mir"), status), expected);
        assert_eq!(directory.read("out.mir"), "earlier");
    }
}

pub fn narrowed_register_files_stay_allocatable(directory: &TestDirectory) {
    for target in ["x86_64", "aarch64", "riscv64", "s390x"] {
        directory
            .run_ralab(&format!("bench sample:codec sample:parser --target {target} --sweep regs=1,5,64"), 0);
        let rows = directory.read_results("ralab-out");
        let reloads = |regs| -> u32 {
            rows.iter()
                .filter(|row| row["regs"] == regs)
                .map(|row| row["reloads"].parse::<u32>().unwrap())
                .sum()
        };
        assert!(reloads("1") > reloads("5") && reloads("5") > reloads("64"), "{target}");
    }
}
