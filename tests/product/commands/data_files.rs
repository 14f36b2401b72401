//! Data as people save it gives the same values as a clean file, or a message that names the cause.

use vinemc::app::data::DataSources;
use vinemc::app::workflow::compile::Program;
use vinemc::interface::data::{Data, Values};

use super::Project;

const CLEAN: &str = "site,x,count\nnorth,1.5,3\nsouth,-0.25,1200\nnorth,2,0\n";

/// The data of a model that declares site, x and count, or the first thing wrong with them.
fn read(contents: impl AsRef<[u8]>) -> Result<Data, String> {
    let project = Project::new(&[]);
    project.write("d", contents);
    let sources = DataSources { files: vec![project.path("d")], set: Vec::new() };
    let program =
        Program::parse("m.vmc", "data { int N; array[N] int site; vector[N] x; array[N] int count; }").unwrap();
    let mut data = program.read_data(sources).map_err(|error| error.to_string())?.values;
    data.remove("other");
    for variable in data.values_mut() {
        variable.origin.clear();
        if let Values::Unusable(message) = &variable.values {
            return Err(message.clone());
        }
    }
    Ok(data)
}

#[test]
fn columns_become_integers_reals_and_codes() {
    let data = read(CLEAN).unwrap();
    assert_eq!(data["x"].shape, [3]);
    assert_eq!(data["x"].values, Values::Reals(vec![1.5, -0.25, 2.0]));
    assert_eq!(data["count"].values, Values::Ints(vec![3, 1200, 0]));
    let labels = vec!["north".into(), "south".into()];
    assert_eq!(data["site"].values, Values::Labelled { codes: vec![1, 2, 1], labels });
}

#[test]
fn untidy_files_read_as_the_clean_one() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(read(utf16), read(CLEAN));
    for text in [
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', " , "),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', ";").replace('.', ","),
        CLEAN.replace("site,x,count", "Site,X,COUNT"),
        CLEAN.replace("\nsouth", "\n\n,,\n  \nsouth"),
        CLEAN.replace('\n', ",\n"),
        CLEAN.replace('\n', ",7\n").replacen('7', "n", 1),
        CLEAN.replace('-', "\u{2212}"),
        CLEAN.replace("1.5", "\"1,5\"").replace("-0.25", "\"-0,25\""),
        format!("Field survey,,\ncount,3,\n,,\n{CLEAN}"),
        "\"\",\"count\",\"note\",\"x\",\"site\"\n\"1\",3,NA,1.5,\"north\"\n\"2\",1200,\"a,\nb\",-.25,\"south\"\n\"3\",FALSE,7,2e0,\"north\"".into(),
        r#"{"site": ["north", "south", "north"], "x": [1.5, -0.25, 2], "count": [3, 1200, false], "other": {"a": 1}}"#.into(),
    ] {
        assert_eq!(read(&text), read(CLEAN), "{text}");
    }
}

#[test]
fn doubtful_files_are_refused_with_the_cause() {
    let deep = format!("{{\"x\": {}", "[".repeat(100_000));
    for (text, message) in [
        (CLEAN.replace("-0.25", "NA"), ":3: x is missing (NA)"),
        (CLEAN.replace("-0.25", "").replace('\n', "\r\n\r\n"), ":5: x is missing (empty)"),
        (CLEAN.replace("-0.25", "(0.25)"), "not a plain number"),
        (CLEAN.replace("-0.25", "#DIV/0!"), "the values before it are numbers"),
        (CLEAN.replace("1200", "\"1,200\""), "could mean 1200 or 1.2"),
        (CLEAN.replace("1200", "1.200").replace(',', ";").replace("1.5", "1,5").replace("0.25", "0,25"), "could mean"),
        (CLEAN.replace("1200", "1,200"), ":3: this row has 4 cells, but the header has 3"),
        (CLEAN.replacen("north", "North", 1), "spell them alike"),
        (CLEAN.replace("count\n", "count\n,cm,eggs\n"), r#"its first value is the text "eggs""#),
        (format!("{CLEAN}Total,3.25,1203\n"), "looks like a total"),
        ("x,note\n1,\"open\n2,b\n".into(), ":2: a quotation mark"),
        ("x\n1\n\n2\n".into(), "may be a missing value"),
        ("x,x\n1,2\n".into(), "both named x"),
        ("a,b\n1,2\n".into(), "no column of"),
        ("site,x\n".into(), "no rows"),
        (String::new(), "is empty"),
        (r#"{"x": [[1, 2], [3]]}"#.into(), "x[2] has 1 values, but the lists before it have 2"),
        (r#"{"x": [1, [2]]}"#.into(), "x[2] is a list"),
        (r#"{"x": [[1], 2]}"#.into(), "x[2] is a single value"),
        (r#"{"x": [1, null]}"#.into(), "x[2] is missing"),
        (r#"{"x": 1, "x": 2}"#.into(), "gives x twice"),
        ("{\"x\": [Inf,\n 2,]}".into(), ":2:4: invalid JSON"),
        (deep, "more than 64 deep"),
    ] {
        let found = read(&text).expect_err(message);
        assert!(found.contains(message), "{message:?} is not in: {found}");
    }
    assert!(read(b"site\nM\xfcller\nM\xf6ller\n").unwrap_err().contains("UTF-8"));
}

#[test]
fn json_has_every_spelling_of_non_finite_numbers() {
    let data =
        read(r#"{"x": [[NaN, "NaN", Inf, "Inf"], [Infinity, "+inf", -Inf, "-Infinity"]], "count": [[], []]}"#).unwrap();
    assert_eq!((&data["x"].shape, &data["count"].shape), (&vec![2, 4], &vec![2, 0]));
    assert_eq!(format!("{:?}", data["x"].values), "Reals([NaN, NaN, inf, inf, inf, inf, -inf, -inf])");
}

#[test]
fn files_and_settings_combine() {
    let model = "
        data { int N; int K; int J; array[N] int<upper=J> site; matrix[N, K] X; vector[N] y; real a; vector[2] b; }
        generated quantities { array[6] real seen = {N, J, X[2, 1], X[1, 2], y[2], a + b[2]}; }";
    let project =
        Project::new(&[("m.vmc", model), ("d.csv", CLEAN), ("d.json", r#"{"a": 1, "b": [0, 0]}"#), ("at", "[[]]")]);
    let data = "m.vmc --data d.csv --data d.json --set X=x,count --set y=count";
    let found = project.run(&format!("density {data} --set b=[1,0.5] --at at")).exits(0).json();
    assert_eq!(found["points"][0]["values"].to_string(), "[3.0,2.0,-0.25,3.0,1200.0,1.5]");
    project.run(&format!("check {data}")).exits(0).prints("site: 1 = north, 2 = south");
    project.run(&format!("check {data} --set c=1")).exits(1).says("does not declare c");
    project.run(&format!("check {data} --set a")).exits(2).says("NAME=VALUE");
    project.write("more.json", r#"{"a": 2}"#);
    project.run(&format!("check {data} --data more.json")).exits(1).says("different values for a");
}

#[test]
fn columns_of_one_kind_share_their_codes() {
    let model =
        "data { int N; int K; array[N] int<upper=K> home, away; array[N] int<upper=2> sex, arm; array[N] int a, b; }";
    let project =
        Project::new(&[("m.vmc", model), ("d.csv", "home,away,sex,arm,a,b\nA,C,f,x,no,yes\nC,B,m,y,yes,yes\n")]);
    let legend = "a: 1 = no, 2 = yes\narm: 1 = x, 2 = y\naway: 1 = A, 2 = B, 3 = C\nb: 1 = no, 2 = yes\nhome: 1 = A, 2 = B, 3 = C\n";
    project.run("check m.vmc --data d.csv").exits(0).prints(legend);
}

/// Enough for several of the chunks that threads read.
const LARGE_ROWS: usize = 100_000;

fn large(row: impl Fn(usize) -> String) -> String {
    (0..LARGE_ROWS)
        .map(|index| row(index) + "\r\n")
        .fold("note,site,x,count\r\n".into(), |text: String, row| text + &row)
}

#[test]
fn a_large_file_reads_as_its_rows_do_in_order() {
    let x = |index: usize| if index < LARGE_ROWS / 2 { index as f64 } else { index as f64 + 0.5 };
    let codes: Vec<i64> = (0..LARGE_ROWS).map(|index| 6 - (index % 7 * index / LARGE_ROWS) as i64).collect();
    // Quoted line breaks, around text that looks like rows, lie across the ends of the chunks.
    let quoted = format!("\"{}\"", ",s1,1,1\n".repeat(8));
    for (note, every) in [("\"a, note\"", 1), (&quoted, 1), (&quoted, 9)] {
        let note = |index: usize| if index.is_multiple_of(every) { note } else { "" };
        let data = read(large(|index| format!("{},s{},{},{index}", note(index), codes[index], x(index)))).unwrap();
        let labels = (1..=6).map(|code| format!("s{code}")).collect();
        assert!(data["site"].values == Values::Labelled { codes: codes.clone(), labels });
        assert!(data["x"].values == Values::Reals((0..LARGE_ROWS).map(x).collect()));
        assert!(data["count"].values == Values::Ints((0..LARGE_ROWS as i64).collect()));
    }
    for (row, message) in [
        (",a,NA,1", ":90002: x is missing"),
        (",7,1.5,1", ":90002: site is the number 7"),
        (",a,\"1,5\",1", ":90002: x is 1,5, but the same column has 1.5"),
        (",a,1.5", ":90002: this row has 3 cells"),
        (",a,1.5,\"1", ":90002: a quotation mark"),
    ] {
        let found = read(large(|index| if index == 90_000 { row } else { "a note,a,1.5,1" }.into())).unwrap_err();
        assert!(found.contains(message), "{message:?} is not in: {found}");
    }
}

#[test]
fn a_bad_label_is_blamed_and_not_the_count_that_it_hides() {
    let model = "data { int N; int K; array[N] int<upper=K> site; }";
    let project = Project::new(&[("m.vmc", model), ("d.csv", &CLEAN.replacen("north", "North", 1))]);
    let done = project.run("check m.vmc --data d.csv").exits(1).says("spell them alike");
    assert!(!done.messages.contains("`K`"), "{}", done.messages);
}
