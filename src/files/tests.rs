//! The readers on clean, untidy and damaged files.

use ndarray::array;
use tempfile::NamedTempFile;

use super::spectra::{Spectra, Wanted};
use super::*;
use crate::numerics::random::{Stream, below};

const GLOBAL: Wanted = Wanted {
    axis_unit: "MHz",
    value_unit: "K",
    h: 0.5,
    column: None,
    assumed_value_unit: None,
    assumed_axis_unit: None,
};

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

fn read(content: impl AsRef<[u8]>, wanted: &Wanted) -> Result<Spectra, String> {
    let unnamed = |error| FileError { path: "f".into(), ..error }.to_string();
    spectra::read(file(content), wanted).map_err(unnamed)
}

fn npy_bytes(dictionary: &str, data: impl IntoIterator<Item = u8>) -> Vec<u8> {
    [npy::MAGIC, &[1, 0, dictionary.len() as u8, 0], dictionary.as_bytes(), &Vec::from_iter(data)]
        .concat()
}

#[test]
fn untidy_files_read_as_the_clean_one() {
    for text in [
        "frequency,T\n50,1.5\n62.5,-0.25\n",
        "\u{feff}FREQUENCY [MHZ] , T [K] \r\n\r\n 50 , 1.5 \r\n,\r\n62.5,-0.25",
        "Night 3, dish 2\n\nnu;T;;\n50;1,5;;\n62,5;−0,25;;\n",
        "freq_GHz\tT_mK\tnote\n0.0625\t-250\tgood, 2\n0.05\t1500\t\n",
        "# made today\n# Frequency [GHz] T (mK)\n5.0e-02 1.5e+03\n6.25e-02 -2.5e+02\n",
        "# Frequency [GHz] Sky temperature [mK]\n  0.05   1500 # first\n# 0.06 3\n  0.0625 -250\n",
        "# freq T_mK\n50,1500\n62.5,-250\n",
        "My sky\n50 1.5\r62.5 -0.25\r",
        "nu,T\nGHz,mK\n0.05,1500\n0.0625,-250\n",
        "nu,T [mK]\n-,-\n50,1500\n62.5,-250\n",
        "GHz,mK\n0.05,1500\n0.0625,-250\n",
        ",nu,T\n0,50,1.5\n1,62.5,-0.25\n",
        "T, Weight, \"Freq\"\nnan,0,40\n1.5,1,50\n-0.25,0.5,62.5\n",
        "name,zeta,62.5,50\nfirst,3,-0.25,1.5\n",
        "# zeta 50 62.5\n3 1.5 -0.25\n",
        "zeta,0.05 GHz [mK],62.5 [MHz]\n3,1500,-0.25\n",
    ] {
        let spectra = read(text, &GLOBAL).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(
            (spectra.axis, spectra.values),
            (Some(vec![50.0, 62.5]), array![[1.5, -0.25]]),
            "{text:?}"
        );
    }
}

#[test]
fn faults_and_ambiguities_are_named() {
    for (text, message) in [
        ("", "no rows of numbers"),
        ("nu,T\n50,1\n60,x\n70,3\n", "line 3, column 2: under `T`, `x` is not a finite number"),
        ("nu,T\n50,oops\n60,2\n70,3\n", "line 2, column 2"),
        ("nu,T\nabout 50,1\n60,2\n70,3\n", "line 2, column 1"),
        ("nu,T\n,1\n60,2\n70,3\n", "line 2, column 1"),
        ("nu,T\nn/a,n/a\n60,2\n70,3\n", "line 2, column 1"),
        ("x,1.5\n60,2\n70,3\n", "line 1, column 1"),
        ("nu,T\nMHz,Jy\n60,2\n", "the unit `Jy`"),
        ("nu,T [K]\nMHz,mK\n60,2\n", "the unit `K or mK`"),
        ("nu\tT\n50\t\n60\t\n", "line 2, column 2"),
        ("id,nu,T\na,50,1\nb,60,2\nTotal,110,3\n", "line 4: this row sums up"),
        ("nu,T\n50,1\n#DIV/0!,2\n70,3\n", "line 3, column 1"),
        ("50,n/a\n60.5,2\n70,3\n", "line 1, column 2"),
        ("nu,T\n\n# a\n50,1\n60,\n70,3\n", "line 5, column 2: under `T`, the cell is empty"),
        ("nu,T\n50,inf\n", "line 2, column 2"),
        ("nu,T\n50,1\n60,2,5\n70,3\n80,4\n", "line 3: the table has 2 columns, but this row has 3"),
        ("nu,T\n50,1,5\n60,2,5\n", "line 1: the header has 2 cells, but the rows have 3"),
        ("nu,T [Jy]\n50,1\n", "line 1, column 2: the unit `Jy` cannot be converted to K"),
        ("nu\tT\n50\t1,234\n", "line 2, column 2: under `T`, `1,234` is ambiguous"),
        ("nu;T\n50,5;1.234\n", "`1.234` is ambiguous"),
        ("nu,T\n50,1\n50,2\n", "line 3, column 1: under `nu`, this channel appears twice"),
        ("nu,a,b\n50,1,2\n", "several columns could be the spectrum: `a`, `b`"),
        ("# last night's sky [mK]\n50 1\n60 2\n", "line 1: `last night's sky [mK]` gives a unit"),
        ("50 1 1\n60 2 1\n", "the 3 columns have no header"),
        ("nu,T,note\n50,1,\"open\n60,2,b\n", "line 2: a quotation mark is never closed"),
        ("n\0u\0", "not UTF-8"),
    ] {
        let error = read(text, &GLOBAL).expect_err(text);
        assert!(error.contains(message), "{text:?}: {error}");
    }
}

#[test]
fn columns_are_found_by_name_and_converted() {
    let table =
        Table::read(file("run,Zeta,Omega_m,width [kHz],depth_mK\na b,30,0.3,500,25\n")).unwrap();
    let value =
        |name, unit| table.column(name, unit).map(|values| values[0]).map_err(|error| error.cause);
    assert_eq!((value("zeta", None), value("omega_m", None)), (Ok(30.0), Ok(0.3)));
    assert_eq!((value("width", Some("MHz")), value("depth", Some("K"))), (Ok(0.5), Ok(0.025)));
    assert!(value("width", None).unwrap_err().contains("the unit `kHz`"));
    assert!(value("zetta", None).unwrap_err().contains("(is it `Zeta`?); the columns are `run`"));
    assert!(table.has("WIDTH") && !table.has("height"));
}

#[test]
fn power_spectra_honour_little_h_and_assumed_units() {
    let power = Wanted { axis_unit: "1/Mpc", value_unit: "mK2", ..GLOBAL };
    let stated = read("k [h Mpc^-1],P(k) [K²]\n0.2,1\n0.4,2\n", &power).unwrap();
    assert_eq!((&stated.axis, &stated.values), (&Some(vec![0.1, 0.2]), &array![[1e6, 2e6]]));
    let assuming =
        Wanted { assumed_axis_unit: Some("h/Mpc"), assumed_value_unit: Some("K2"), ..power };
    assert_eq!(read("k,P(k)\n0.2,1\n0.4,2\n", &assuming), Ok(stated));
}

#[test]
fn an_axis_needs_no_choice_of_column() {
    for text in [
        "nu,w,a,b\n60,1,0,0\n55,0,0,0\n50,1,0,0\n",
        "MHz\n50\n60\n",
        "0.05e3\n60\n",
        "x,50,60\n1,2,3\n",
    ] {
        assert_eq!(spectra::read_axis(file(text), &GLOBAL), Ok(vec![50.0, 60.0]), "{text:?}");
    }
    let chosen = read("nu,a: Tsky,b: Tres\n50,1,2\n", &Wanted { column: Some("tsky"), ..GLOBAL });
    assert_eq!(chosen.unwrap().values, array![[1.0]]);
}

#[test]
fn antennas_are_read_with_or_without_headers() {
    for text in [
        "0 0\n14 -500\n",
        "name,north_m,east_m\nA,0,0\nB,-500,14\n",
        "E [cm];N [km];U\n0;0;0\n1400;-0,5;0\n",
    ] {
        assert_eq!(antennas::read(file(text)), Ok(vec![[0.0; 3], [14.0, -500.0, 0.0]]), "{text:?}");
    }
    assert!(antennas::read(file("x,y,z\n5109325,2005235,-3239928\n")).is_err());
}

#[test]
fn npy_files_are_read_in_every_layout() {
    let expected = array![[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]];
    let plain =
        [npy::header(&[2, 3]), expected.iter().flat_map(|x: &f64| x.to_le_bytes()).collect()]
            .concat();
    assert_eq!(plain.len(), 128 + 48);
    let by_column = expected.t().into_iter().flat_map(|x| (*x as f32).to_be_bytes());
    let other = npy_bytes("{'shape': (2, 3), 'fortran_order': True, 'descr': '>f4'}\n", by_column);
    for bytes in [plain, other] {
        assert_eq!(npy::read(file(&bytes)), Ok(expected.clone().into_dyn()));
        assert_eq!(
            npy::RowReader::open(file(&bytes)).unwrap().rows(1..2),
            Ok(array![[4.0, 5.0, 6.0]])
        );
        assert_eq!(
            read(&bytes, &GLOBAL).map(|spectra| (spectra.axis, spectra.values)),
            Ok((None, expected.clone()))
        );
    }
    for shape in [[1 << 40, 1], [1 << 62, 1 << 62], [0, 1 << 62]] {
        assert!(npy::read(file(npy::header(&shape))).is_err());
    }
}

#[test]
fn mutated_files_never_panic() {
    let seeds = [
        b"title\n# c\nnu [GHz],w,\"T, x\" (mK)\n0.05,1,2.5\n0.06,1,1e3\n".to_vec(),
        "# a b_µK 50 60\n1 2 3 4\n5 6 7 8\n".into(),
        b"e;n\nm;km\n1,5;2\n3;1.234\n".to_vec(),
        npy_bytes("{'descr':'<f4','fortran_order':True,'shape':(3,2)}", 40..64),
    ];
    const ALPHABET: &[u8] = b"\n\n\r\t ,,;#\"'.-[]()_/0199eK\xff\xc2";
    let (scratch, mut accepted) = (file(""), 0);
    for round in 0..4000 {
        let generator = &mut Stream::new(1, 0, "mutation").row(round);
        let mut bytes = seeds[round as usize % seeds.len()].clone();
        for _ in 0..=below(generator, 4) {
            let start = below(generator, bytes.len() + 1);
            let end = (start + [0, 1, 1, 9][below(generator, 4)]).min(bytes.len());
            let byte = ALPHABET[below(generator, ALPHABET.len())];
            bytes.splice(start..end, std::iter::repeat_n(byte, below(generator, 2)));
        }
        let mut handle = scratch.reopen().unwrap();
        std::io::Write::write_all(&mut handle, &bytes).unwrap();
        handle.set_len(bytes.len() as u64).unwrap();
        if let Ok(spectra) = spectra::read(&scratch, &GLOBAL) {
            assert!(
                spectra.values.len() <= bytes.len() && spectra.values.iter().all(|x| x.is_finite())
            );
            accepted += 1;
        }
        accepted += usize::from(antennas::read(&scratch).is_ok());
    }
    assert!((400..4000).contains(&accepted), "{accepted}");
}

#[test]
fn written_text_stays_text_and_numbers_read_back() {
    let mut writer = CsvWriter::new(["=name", "-1.5", "x"]);
    writer.text("-2+3").number(-3.0).empty().end_row();
    writer.text("a,\"b\"").number(0.1 + 0.2).number(1e-300).end_row();
    let text = String::from_utf8(writer.finish()).unwrap();
    assert_eq!(text, "'=name,-1.5,x\n'-2+3,-3,\n\"a,\"\"b\"\"\",0.30000000000000004,1e-300\n");
    assert_eq!(Table::read(file(text)).unwrap().column("-1.5", None), Ok(vec![-3.0, 0.1 + 0.2]));
}

#[test]
#[ignore = "needs the EDGES release in SPINFLIP_TEST_DATA"]
fn the_edges_release_is_read_unchanged() {
    let path = std::env::var("SPINFLIP_TEST_DATA").unwrap() + "/edges/figure1_plotdata.csv";
    let spectra = spectra::read(&path, &Wanted { column: Some("Tsky"), ..GLOBAL }).unwrap();
    assert_eq!(spectra.values.dim(), (1, 123));
    assert_eq!(spectra::read_axis(&path, &GLOBAL).ok(), spectra.axis);
    assert!(spectra::read(&path, &GLOBAL).unwrap_err().cause.contains("Tsky"));
}
