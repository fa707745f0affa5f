//! The file format: hash vectors, slugs, files as people save them, limits, and seeded properties.

use dormouse::domain::format::{self, Draft, Edit, Link, LinkRelation, MemoryType, markup, meta, paths};

use crate::support::build_note;

const PATH: &str = "areas/a.html";

fn render_with_article(article: &str) -> String {
    build_note(PATH, "x").to_html().replace("<p><mark>x</mark></p>", article)
}

fn render_sample() -> String {
    build_note(PATH, "Café kilns cool overnight.")
        .with_body("Do not open them.")
        .with_meta("confidence", "0.75")
        .with_meta("importance", 7)
        .with_entity("person:Ines O'Moro")
        .with_link("relates-to", "areas/b.html")
        .to_html()
}

fn get_parse_error(bytes: impl AsRef<[u8]>) -> String {
    format::parse(PATH, bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn content_hashes_match_memhtml() {
    for (article, digest) in [
        ("<p><mark>Kilns cool overnight.</mark></p>", "a838707ed5632df0"),
        ("<p>  <mark>Kilns\n\tcool <em>over</em>night.</mark> </p><!-- x -->", "a838707ed5632df0"),
        ("<p><mark>Glaze</mark></p><ul><li>ash</li><li>tin</li></ul>", "a99f9dfcac46cda7"),
        ("<p><mark>Glaze</mark><ul><li>ash<li>tin</ul>", "a99f9dfcac46cda7"),
        ("<p><mark>Fire</mark> un<b>even</b>ly<br>now</p>", "d1979db6f97242e7"),
        ("<p><mark>Salt &amp; soda&nbsp;&lt;3</mark></p>", "a82c19e6526d1b30"),
        ("<p><mark>Run</mark></p><pre>a  b\n c</pre><p>done</p>", "756db9b9d33b7184"),
        ("<p><mark>Run</mark></p><pre>a  b\r\n c</pre><p>done</p>", "756db9b9d33b7184"),
        ("<p><mark>Run</mark></p><pre>\n\nx </pre>", "c366d0dccd8279e8"),
        ("<p><mark>Run</mark></p><pre>a </pre><p> b</p>", "8929e1ff6d41fe06"),
        ("<p><mark>Caf\u{e9} 窯</mark></p>", "28120914dc9e6616"),
        ("<p><mark>Cafe\u{301} 窯</mark></p>", "ad55e56a0a6c9032"),
    ] {
        let hash = format::parse(PATH, render_with_article(article).as_bytes()).unwrap().memory.hash.to_string();
        assert_eq!(&hash[7..23], digest, "{article}");
    }
}

#[test]
fn the_claim_leaves_out_code() {
    assert_eq!(
        format::parse(PATH, render_with_article("<p><mark>Set <code>x</code> first</mark></p>").as_bytes())
            .unwrap()
            .memory
            .claim,
        "Set first"
    );
}

#[test]
fn slugs_match_memhtml_unless_that_would_drop_letters() {
    for (title, slug) in [
        ("Crème Brûlée à São Paulo", "creme-brulee-a-sao-paulo"),
        ("ﬁre Ⅳ x² ＡＢ", "fire-iv-x2-ab"),
        ("C++ & C#: don't!", "c-c-don-t"),
        ("---", "untitled"),
        ("../../etc", "etc"),
        ("Straße Øre Łódź", "straße-øre-łodz"),
        ("窯の温度", "窯の温度"),
        ("Андрей", "андрей"),
        ("Андреи\u{306}", "андрей"),
        ("สมศักดิ์", "สมศักดิ์"),
    ] {
        assert_eq!(paths::slugify(title), slug);
    }
    assert_eq!(paths::slugify(&("a".repeat(79) + " bcd")), "a".repeat(79));
    assert_eq!(paths::find_free_path("areas/index.html", |_| Ok::<_, ()>(false)).unwrap(), "areas/index-2.html");
    assert_eq!(
        paths::find_free_path("areas/a.html", |path| Ok::<_, ()>(["areas/a.html", "areas/a-2.html"].contains(&path)))
            .unwrap(),
        "areas/a-3.html"
    );
}

fn build_serialization_variants() -> Vec<(&'static str, Vec<u8>)> {
    let canonical = render_sample();
    let encode_utf16 = |bom: [u8; 2], bytes: fn(u16) -> [u8; 2]| {
        bom.into_iter().chain(canonical.encode_utf16().flat_map(bytes)).collect()
    };
    let texts = [
        ("BOM", format!("\u{feff}{canonical}")),
        ("CRLF", canonical.replace('\n', "\r\n")),
        ("CR", canonical.replace('\n', "\r")),
        ("minified", canonical.replace('\n', "")),
        ("indented", canonical.replace("\n<", "\n\t  <").replace("\">", "\" />")),
        (
            "upper case",
            canonical
                .replace("<meta name=", "<META NAME=")
                .replace("article>", "ARTICLE>")
                .replace("memhtml-type", "Memhtml-Type"),
        ),
        (
            "attribute order",
            canonical.replace("name=\"memhtml-status\" content=\"active\"", "content=active name=memhtml-status"),
        ),
        ("single quotes", canonical.replace("\"active\"", "'active'")),
        ("offset and fraction", canonical.replace("2027-01-01T00:00:00Z", "2027-01-01T02:00:00.250+02:00")),
        ("case and padding", canonical.replace("\"semantic\"", "\" Semantic \"").replace("\"7\"", "\"7.0 \"")),
        ("decimal comma", canonical.replace("0.75", "0,75")),
        (
            "optional tags left out",
            canonical.replace("</head>\n<body>\n", "").replace("</p>", "").replace("</body>\n</html>\n", ""),
        ),
    ];
    let encoded = [
        ("UTF-16LE", encode_utf16([0xff, 0xfe], u16::to_le_bytes)),
        ("UTF-16BE", encode_utf16([0xfe, 0xff], u16::to_be_bytes)),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(encoded).collect()
}

#[test]
fn serialization_variants_parse_like_the_canonical_file() {
    let canonical = format::parse(PATH, render_sample().as_bytes()).unwrap().memory;
    assert_eq!(canonical.confidence, 0.75);
    assert_eq!(canonical.importance, 7);
    assert_eq!(&canonical.entities[0][..], "person:Ines O'Moro");
    for (variant, bytes) in build_serialization_variants() {
        assert_eq!(format::parse(PATH, &bytes).unwrap().memory, canonical, "{variant}");
    }
}

#[test]
fn edits_keep_a_files_own_style() {
    let stamp_edits = [Edit::set_meta(meta::DECAYING_SINCE, "2027-02-01")];
    let edit_variant = |variant: &str, edits: &[Edit]| {
        let bytes = build_serialization_variants().into_iter().find(|(name, _)| *name == variant).unwrap().1;
        String::from_utf8(format::apply_edits(&bytes, edits).unwrap()).unwrap()
    };
    let tag = "<meta name=\"dormouse-decaying-since\" content=\"2027-02-01\">";
    assert!(edit_variant("CRLF", &stamp_edits).contains(&format!("Moro\">\r\n{tag}\r\n<link")));
    assert!(edit_variant("minified", &stamp_edits).contains(&format!("Moro\">{tag}<link")));
    assert!(edit_variant("indented", &stamp_edits).contains(&format!("\n\t  {tag}\n\t  <link")));
    assert!(edit_variant("single quotes", &[Edit::set_meta(meta::STATUS, "archived")]).contains("content='archived'"));
    for (variant, bytes) in build_serialization_variants() {
        let stamped = format::apply_edits(&bytes, &stamp_edits).unwrap();
        assert!(format::parse(PATH, &stamped).unwrap().memory.get_meta(meta::DECAYING_SINCE).is_some(), "{variant}");
        assert_eq!(
            format::apply_edits(&stamped, &[Edit::clear_meta(meta::DECAYING_SINCE)]).unwrap(),
            bytes,
            "{variant}"
        );
    }
}

#[test]
fn what_is_ambiguous_or_broken_is_refused_with_its_cause() {
    let canonical = render_sample();
    assert!(get_parse_error(&canonical[..canonical.find("open them").unwrap()]).contains("cut short"));
    assert!(get_parse_error("").contains("cut short"));
    let misplaced = canonical
        .replace("<title>", "<!--")
        .replace("</title>", "-->")
        .replace("</article>", "<title>T</title></article>");
    assert!(get_parse_error(&misplaced).contains("<title> is inside the <article>"));
    assert!(get_parse_error(canonical.chars().map(|c| c as u8).collect::<Vec<_>>()).contains("legacy encoding"));
    assert!(
        get_parse_error(canonical.replace("2027-01-01T00:00:00Z", "01/02/2027"))
            .contains("memhtml-created is \"01/02/2027\"")
    );
    assert!(
        get_parse_error(canonical.replace("</head>", "<meta name=\"memhtml-type\" content=\"task\"></head>"))
            .contains("two different values")
    );
    assert!(get_parse_error(canonical.repeat(2)).contains("more than one"));
}

#[test]
fn limits_are_stated_and_real_use_is_well_inside_them() {
    let render_nested = |depth| {
        render_with_article(&format!(
            "<p><mark>x</mark></p>{}{}",
            "<section>".repeat(depth),
            "</section>".repeat(depth)
        ))
    };
    assert!(format::parse(PATH, render_nested(200).as_bytes()).is_ok());
    assert!(get_parse_error(render_nested(100_000)).contains("256 deep"));
    assert!(get_parse_error(render_with_article(&"<br>".repeat(500_000))).contains("400000"));
    assert!(get_parse_error(vec![b' '; format::MAX_FILE_BYTES + 1]).contains("4 MB"));
}

fn generate_random_text(random: &mut fastrand::Rng) -> String {
    const FRAGMENTS: [&str; 16] =
        ["a", "Zoë", " ", "<", ">", "&", "&amp;", "\"", "'", "</mark>", "<script>", "窯", "\n", "\u{a0}", "-->", "="];
    let mut text = "w".to_owned();
    for _ in 0..random.usize(0..8) {
        text += FRAGMENTS[random.usize(..FRAGMENTS.len())];
    }
    text + "z"
}

#[test]
fn any_text_survives_rendering_and_parsing_as_text() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let claim = generate_random_text(&mut random);
        let entity = generate_random_text(&mut random);
        let mut draft = Draft::new(
            MemoryType::Semantic,
            &claim,
            format!("<p><mark>{}</mark></p>", markup::escape_text(&claim)),
            Default::default(),
        );
        draft.entities.push(entity.clone());
        let parsed = format::parse(PATH, draft.render().unwrap().as_bytes()).unwrap();
        assert_eq!(parsed.memhtml_warning, None);
        assert_eq!(parsed.memory.claim, claim.split_whitespace().collect::<Vec<_>>().join(" "));
        assert_eq!(parsed.memory.entities, [entity].into());
        assert_eq!(parsed.memory.hash, draft.compute_hash().unwrap());
    }
}

#[test]
fn any_head_edits_keep_the_hash_and_can_be_reverted_past_later_ones() {
    let mut random = fastrand::Rng::with_seed(2);
    let variants = build_serialization_variants();
    for round in 0..400 {
        let (variant, before) = &variants[round % variants.len()];
        let mut generate_edit = || match random.usize(..6) {
            0 => Edit::add_meta(meta::TAG, generate_random_text(&mut random)),
            1 => Edit::set_meta(meta::STATUS, "archived"),
            2 => Edit::ReplaceMeta {
                name: meta::ENTITY.into(),
                old: "person:Ines O'Moro".into(),
                new: generate_random_text(&mut random),
            },
            3 => Edit::AddLink(Link::new(LinkRelation::PartOf, format!("areas/{}.html", random.u8(..)))),
            4 => Edit::Retarget {
                from: "areas/b.html".into(),
                to: random.bool().then(|| "archive/2027/areas/b c.html".into()),
            },
            _ => Edit::clear_meta(meta::CONFIDENCE),
        };
        let edits = [generate_edit(), generate_edit(), generate_edit()];
        let later = [Edit::set_meta(meta::SESSION, "later")];
        let after = format::apply_edits(before, &edits).unwrap();
        let current = format::apply_edits(&after, &later).unwrap();
        let reverted =
            format::apply_edits(&current, &format::compute_revert_edits(before, &after, &current).unwrap()).unwrap();
        let parse_memory = |bytes: &[u8]| format::parse(PATH, bytes).unwrap().memory;
        assert_eq!(parse_memory(&after).hash, parse_memory(before).hash, "{variant} {edits:?}");
        assert_eq!(
            parse_memory(&reverted),
            parse_memory(&format::apply_edits(before, &later).unwrap()),
            "{variant} {edits:?}"
        );
    }
}

/// Set `FUZZ_ROUNDS` for a long run.
#[test]
fn mutated_files_are_refused_or_stay_the_same_memory_when_edited() {
    const FRAGMENTS: [&str; 22] = [
        "<",
        ">",
        "</",
        "/>",
        "\"",
        "'",
        "=",
        "&",
        "&#",
        "<!--",
        "<p>",
        "</p>",
        "<pre>",
        "<title>",
        "</article>",
        "<a href=/areas/b.html>",
        "<svg>",
        "é",
        "\r",
        "<meta name=memhtml-tag content>",
        "<textarea>",
        "<li>",
    ];
    let mut random = fastrand::Rng::with_seed(3);
    let mut accepted_count = 0;
    for _ in 0..std::env::var("FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().unwrap()) {
        let mut bytes = render_sample().into_bytes();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..bytes.len());
            let end = (start + random.usize(..6)).min(bytes.len());
            bytes.splice(start..end, FRAGMENTS[random.usize(..FRAGMENTS.len())].bytes());
        }
        let Ok(before) = format::parse(PATH, &bytes) else { continue };
        let edits = [
            Edit::set_meta(meta::STATUS, "archived"),
            Edit::add_meta(meta::TAG, "t"),
            Edit::AddLink(Link::new(LinkRelation::PartOf, "areas/arc.html")),
            Edit::Retarget { from: "areas/b.html".into(), to: Some("areas/c.html".into()) },
        ];
        let html = String::from_utf8_lossy(&bytes);
        let after = format::parse(PATH, &format::apply_edits(&bytes, &edits).unwrap())
            .unwrap_or_else(|cause| panic!("{cause}: {html}"))
            .memory;
        assert_eq!(after.hash, before.memory.hash, "{html}");
        assert_eq!(after.title, before.memory.title, "{html}");
        assert_eq!(after.entities, before.memory.entities, "{html}");
        assert!(after.tags.contains(&"t".to_owned()), "{html}");
        assert!(after.list_references().all(|target| target != "areas/b.html"), "{html}");
        accepted_count += 1;
    }
    assert!(accepted_count > 300);
}
