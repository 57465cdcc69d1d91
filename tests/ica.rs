//! `unbraid ica`, on tables as programs and spreadsheets write them.

use std::fs;

use unbraid::{batch::performance_index, nalgebra::DMatrix};

use crate::support::Folder;

const SAMPLES: usize = 2000;
const MIXING: [f64; 9] = [1.0, 1.0, 1.0, 0.5, 2.0, 1.0, 1.5, 1.0, 2.0];

/// A sine, a square wave and a sawtooth, mixed and rounded to five decimals: a row per sample.
fn data() -> DMatrix<f64> {
    let wave = |t: usize, k: usize| {
        [(0.041 * t as f64).sin(), (0.0173 * t as f64).sin().signum(), 2.0 * (0.0113 * t as f64).fract()][k]
    };
    (DMatrix::from_fn(SAMPLES, 3, wave) * DMatrix::from_column_slice(3, 3, &MIXING)).map(|x| (x * 1e5).round() / 1e5)
}

/// The data under a `head`, with each row made from its index and its cells between commas.
fn text(head: &str, row: impl Fn(usize, String) -> String) -> String {
    let data = data();
    let cells = |t: usize| format!("{},{},{}", data[(t, 0)], data[(t, 1)], data[(t, 2)]);
    (0..SAMPLES).fold(head.into(), |text, t| text + &row(t, cells(t)) + "\n")
}

fn folder_with(contents: impl AsRef<[u8]>) -> Folder {
    let folder = Folder::new();
    fs::write(folder.path("in.csv"), contents).unwrap();
    folder
}

fn clean() -> String {
    text("a,b,c\n", |_, cells| cells)
}

fn matrix(rows: &serde_json::Value) -> DMatrix<f64> {
    let rows: Vec<Vec<f64>> = serde_json::from_value(rows.clone()).unwrap();
    DMatrix::from_row_slice(rows.len(), rows[0].len(), &rows.concat())
}

fn index(figures: &serde_json::Value) -> f64 {
    performance_index(&(matrix(&figures["unmixing"]) * DMatrix::from_row_slice(3, 3, &MIXING)))
}

#[test]
fn every_method_unmixes_and_the_sources_are_what_the_matrices_give() {
    let folder = folder_with(clean());
    fs::write(folder.path("start.csv"), "1,0,0\n0,1,0\n0,0,1\n").unwrap();
    fs::write(folder.path("noise.txt"), "1e-6 0 0\n0 1e-6 0\n0 0 1e-6\n").unwrap();
    for options in [
        "fastica --contrast gaussian --orthogonalisation deflation --seed 3 --one-core",
        "fastica-ml --start start.csv",
        "kurtosis --step 0.5",
        "negentropy --tolerance 1e-12",
        "infomax",
        "natural-gradient",
        "jade --cumulants parallel --noise-covariance noise.txt",
        "sobi --lags 1,5,20",
        "eigenmatrices",
    ] {
        let run = folder.run(&format!("ica in.csv -o out.csv --force --json --method {options}")).ok();
        assert!(index(&run.json()) < 0.7 && run.json()["converged"] == true, "{options}: {}", run.text());
    }
    let figures = folder.run("ica in.csv -o out.csv --force --json").ok().json();
    let written = String::from_utf8(folder.bytes("out.csv")).unwrap();
    let values = written.strip_prefix("source-1,source-2,source-3\n").unwrap().split([',', '\n']).flat_map(str::parse);
    let rebuilt = DMatrix::<f64>::from_row_iterator(SAMPLES, 3, values) * matrix(&figures["mixing"]).transpose();
    let mean = DMatrix::from_fn(SAMPLES, 3, |_, m| figures["mean"][m].as_f64().unwrap());
    assert!((rebuilt + mean - data()).amax() < 1e-9);
}

#[test]
fn fewer_sources_and_doubts_are_reported() {
    let folder = folder_with(clean());
    for options in ["--components 2", "--directions 2"] {
        let figures = folder.run(&format!("ica in.csv -o out.csv --force --json {options}")).ok().json();
        assert_eq!(matrix(&figures["unmixing"]).shape(), (2, 3));
    }
    let run = folder.run("ica in.csv -o out.csv --force --json --max-iterations 1").ok().says("had not converged");
    assert!(run.json()["converged"] == false && run.json()["iterations"] == 1);
    let twins = |t: usize| (0.041 * t as f64).sin() + 0.5 * (0.173 * t as f64).sin();
    let cells = |t: usize, _| format!("{},{},{}", twins(t), (0.173 * t as f64).sin(), (0.0113 * t as f64).fract());
    fs::write(folder.path("in.csv"), text("", cells)).unwrap();
    fs::write(folder.path("m.csv"), "1,0,0\n0,1,0\n0,0,1\n").unwrap();
    let [fobi, same] = ["fobi", "cumulant-matrix --cumulant-argument m.csv"].map(|method| {
        folder
            .run(&format!("ica in.csv -o out.csv --force --json --method {method}"))
            .ok()
            .says("cannot tell sources")
            .json()
    });
    assert!(fobi["unmixing"] == same["unmixing"] && fobi["indistinct"][0]["sources"].as_array().unwrap().len() > 1);
}

#[test]
fn a_table_as_people_save_it_gives_the_clean_ones_result() {
    let unmixing =
        |contents: &[u8]| folder_with(contents).run("ica in.csv -o out.csv --json").ok().json()["unmixing"].clone();
    let german = |cells: String| cells.replace(',', ";").replace('.', ",");
    let tables = [
        text("", |_, cells| cells.replace(',', "  ")),
        text("# a,b,c\n", |_, cells| cells),
        text(",0,1,2\n", |t, cells| format!("{t},{cells}")),
        text("\u{feff}Messung 3;;;\r\nRate;250;;\r\n;;;\r\nZeit;a;b;c\r\ns;mV;mV;mV\r\n", |t, cells| {
            german(format!("{:.3},{cells}\r{}", t as f64 / 360.0, if t == 9 { "\n;;;\r" } else { "" }))
        }),
        text("when\ta\tb\tc\t\n", |t, cells| {
            format!("2024-05-01 10:{:02}:{:02},{cells},", t / 60, t % 60).replace(',', "\t")
        }),
        text("a,b,c\n", |_, cells| format!("\"{}\"", german(cells).replace(';', "\",\""))),
    ];
    let wanted = unmixing(clean().as_bytes());
    for table in &tables {
        assert_eq!(unmixing(table.as_bytes()), wanted, "{}", &table[..120]);
    }
    assert_eq!(unmixing(&Vec::from_iter(tables[3].encode_utf16().flat_map(u16::to_le_bytes))), wanted);
}

#[test]
fn numpy_files_pipes_and_slow_wavs_are_read_and_written() {
    let folder = Folder::new();
    let head = format!("{:<117}\n", format!("{{'descr': '<f4', 'fortran_order': True, 'shape': (3, {SAMPLES}), }}"));
    let frames: Vec<_> = data().transpose().iter().map(|&x| x as f32).collect();
    let file =
        [b"\x93NUMPY\x01\x00\x76\x00", head.as_bytes(), &Vec::from_iter(frames.iter().flat_map(|x| x.to_le_bytes()))]
            .concat();
    fs::write(folder.path("in.npy"), &file).unwrap();
    folder.write("ecg.wav", &frames, 3, 250);
    folder.run("ica in.npy -o out.npy").fails(1, "give --transpose");
    let figures = folder.run("ica in.npy -o out.npy --transpose --json").ok().json();
    assert!(index(&figures) < 0.5, "{figures}");
    assert_eq!(folder.run("ica ecg.wav -o out.wav --json").ok().json()["unmixing"], figures["unmixing"]);

    let (audio, array) = (folder.read("out.wav"), folder.bytes("out.npy"));
    let array =
        Vec::from_iter(array[array.len() - 24 * SAMPLES..].as_chunks().0.iter().map(|&x| f64::from_le_bytes(x)));
    let peak = array.iter().fold(0.0, |peak, x| x.abs().max(peak));
    assert!(
        audio.rate == 250 && audio.samples.iter().zip(&array).all(|(&a, b)| (f64::from(a) - b / peak).abs() < 1e-6)
    );
    let piped = folder.pipe("ica - -o - --transpose --json", &file).ok().says("\"converged\":true");
    assert_eq!(piped.text().lines().nth(1).unwrap(), format!("{},{},{}", array[0], array[1], array[2]));
    folder.pipe("ica - -o -", &file[..9000]).fails(1, "cut short");
}

#[test]
fn times_are_kept_and_names_stay_text() {
    let folder =
        folder_with(text("=1+1,<b>a</b>,b,c\x1b[2J,note\n", |t, cells| format!("{},{cells},@x", t as f64 / 4.0 - 1.0)));
    let run = folder.run("ica in.csv -o out.csv --report page.html").ok().says("'=1+1' holds a time");
    assert!(!run.stderr.contains('\x1b'));
    assert!(folder.bytes("out.csv").starts_with(b"'=1+1,note,source-1,source-2,source-3\n-1,'@x,"));
    let page = String::from_utf8(folder.bytes("page.html")).unwrap();
    assert!(page.contains("&lt;b&gt;a&lt;/b&gt;") && !page.contains("<b>a</b>") && !page.contains("NaN"));
    assert_eq!((page.matches("<polyline").count(), page.matches("<path").count()), (9, 9));
    assert_eq!(
        folder.run("ica in.csv -o two.tsv --columns b,2 --json").ok().json()["columns"],
        serde_json::json!(["b", "<b>a</b>"])
    );
}

#[test]
fn bad_input_is_refused_with_its_cause_and_nothing_is_written() {
    let with_row = |at: usize, row: &str| text("a,b,c\n\n", |t, cells| if t == at { row.into() } else { cells });
    for (contents, options, code, words) in [
        (String::new(), "", 1, "it is empty"),
        ("a,b\n".into(), "", 1, "no rows of numbers"),
        ("PK\x03\x04".into(), "", 1, "save the sheet as CSV"),
        (with_row(0, "1,,3"), "", 1, "line 3, column 'b': the value is missing"),
        (with_row(0, "1,2x,3"), "", 1, "line 3, column 'b': '2x' is not a number"),
        (with_row(0, "#DIV/0!,2,3"), "", 1, "line 3, column 'a': '#DIV/0!' is not"),
        (with_row(7, "1,2"), "", 1, "line 10, column 'c': the value is missing"),
        (with_row(7, "1,2,3,4"), "", 1, "line 10 has more cells"),
        (text("a,b,c\n", |_, cells| cells + " mV"), "", 1, "without a unit"),
        ("a;b\n1,234;987\n12;5\n".into(), "", 1, "--decimal comma"),
        (text("a,b,c,d\n", |_, cells| cells + ",5"), "", 1, "'d' is constant"),
        (text("", |_, cells| format!("{cells},{cells}")), "", 1, "--components 3"),
        (clean(), "--columns a", 1, "at least 2 columns"),
        (clean(), "--columns a,z", 2, "there are 'a', 'b', 'c'"),
        (clean(), "--components 4", 2, "1 to 3 components"),
        (clean(), "--method jade --step 0.1", 2, "has no --step"),
        (clean(), "--start in.csv", 2, "must be 3×3"),
    ] {
        let folder = folder_with(contents);
        folder.run(&format!("ica in.csv -o out.csv {options}")).fails(code, words);
        assert_eq!(folder.names(), ["in.csv"]);
    }
    let folder = folder_with(clean());
    folder.run("ica in.csv -o in.csv --force").fails(2, "is an input");
    folder.run("ica in.csv -o out.wav").fails(2, "--rate");
    folder.run("ica in.csv -o out.xlsx").fails(2, "end the name with .csv");
}
