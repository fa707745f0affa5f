//! Finds the words and identifiers that name a secret, such as "password", `DB_PASS` or `密码`.

use std::ops::Range;
use std::sync::LazyLock;

use super::syntax::{is_unspaced, split_preceding_words, take_prefix, take_suffix};
use super::values::split_identifier;
use super::vocabulary::{ATTRIBUTE_NOUNS, LOOKUP_KEY_QUALIFIERS, PUBLIC_QUALIFIERS, SECRET_QUALIFIERS, WordList};

const MAX_AFFIX_BYTES: usize = 64;
/// A longer run of letters after a stem is a compound ("Passwortmanager"), not an inflection ("salasanani").
const MAX_INFLECTION_CHARS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SecretKind {
    /// Chosen by a person, so any string can be one.
    Password,
    Pin,
    /// A label that always means a secret: "API key", `client_secret`.
    Key,
    /// A label that has other meanings too: "token", "key", "secret".
    Token,
    /// A user name together with a password.
    Login,
}

impl SecretKind {
    pub(super) fn get_rule_name(self) -> &'static str {
        match self {
            Self::Password | Self::Login => "password",
            Self::Pin => "pin",
            Self::Key | Self::Token => "labelled-key",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    English,
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Label {
    /// The whole word or identifier, without the dashes of a command-line option.
    pub range: Range<usize>,
    pub kind: SecretKind,
    pub language: Language,
    /// Whether it is written as code (`db_pass`, `apiKey`, `PASSWORD`), not as a word of prose.
    pub is_identifier: bool,
    pub is_plural: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Boundary {
    /// Matches at the end of a compound too: `PGPASSWORD`, "Datenbankpasswort".
    Compound,
    /// Matches as a whole word, or attached to a qualifier: `apikey`, but not "monkey".
    Word,
    /// As `Word`, but an everyday word as well, so that it has its kind only with a qualifier: `db_pass`.
    Qualified,
}

struct StemGroup {
    kind: SecretKind,
    language: Language,
    boundary: Boundary,
    /// Lower case, separated by commas.
    stems: &'static str,
}

const fn define_stems(kind: SecretKind, language: Language, boundary: Boundary, stems: &'static str) -> StemGroup {
    StemGroup { kind, language, boundary, stems }
}

const STEM_GROUPS: [StemGroup; 12] = {
    use {Boundary::*, Language::*, SecretKind::*};
    [
        define_stems(
            Password,
            English,
            Compound,
            "password,passwd,passphrase,pass phrase,passcode,seed phrase,recovery phrase,identified by",
        ),
        define_stems(Password, English, Word, "pwd,pw,pswd,psk,masterauth,wifi key,wi-fi key"),
        define_stems(Password, English, Qualified, "pass"),
        define_stems(
            Password,
            Other,
            Compound,
            "passwort,passwörter,kennwort,wachtwoord,lösenord,passord,adgangskode,kodeord,salasana,mot de passe,\
             contraseña,contrasena,contrasenya,palavra-passe,parola d'ordine,hasło,haslo,jelszó,jelszav,slaptažod,\
             lozink,şifre,mật khẩu,mat khau,kata sandi,kata laluan,nenosiri,парол,лозинк,κωδικός,κωδικό,סיסמ,\
             كلمة المرور,كلمة السر,كلمة مرور,رمز عبور,گذرواژه,پاس ورڈ,पासवर्ड,পাসওয়ার্ড,கடவுச்சொல்,รหัสผ่าน,\
             密码,密碼,口令,パスワード,パスフレーズ,비밀번호,패스워드,비번,암호",
        ),
        define_stems(Password, Other, Word, "senha,heslo,geslo,parola,parolă,parool,sifre,mdp,clave"),
        define_stems(Pin, English, Word, "pin,cvv,cvc,puk,security code"),
        define_stems(Pin, Other, Compound, "geheimzahl,pincode,пин-код,暗証番号"),
        define_stems(Key, English, Word, "bearer,recovery code,backup code"),
        define_stems(Key, Other, Compound, "密钥,密鑰,秘钥,金鑰,令牌,apiキー,秘密鍵,シークレット,api 키"),
        define_stems(Token, English, Qualified, "key,secret,token,auth,cookie,sig,signature"),
        define_stems(
            Token,
            Other,
            Word,
            "schlüssel,clé,jeton,chave,chiave,sleutel,klucz,ключ,токен,секрет,トークン,토큰",
        ),
        define_stems(Login, English, Word, "credential,creds,login,zugangsdaten,identifiants,credenciales"),
    ]
};

/// The stems in byte order, with a bitmap of their first two bytes. Every one-shot command builds this index, which
/// takes a tenth of the time that an Aho-Corasick automaton does.
struct StemIndex {
    stems: Vec<(&'static [u8], &'static StemGroup)>,
    prefix_bitmap: [u64; 1024],
}

impl StemIndex {
    fn new() -> Self {
        let stems =
            STEM_GROUPS.iter().flat_map(|group| group.stems.split(',').map(move |stem| (stem.as_bytes(), group)));
        let mut index = Self { stems: stems.collect(), prefix_bitmap: [0; 1024] };
        index.stems.sort_unstable_by_key(|(stem, _)| *stem);
        for (stem, _) in &index.stems {
            let prefix = usize::from(u16::from_be_bytes([stem[0], stem[1]]));
            index.prefix_bitmap[prefix / 64] |= 1 << (prefix % 64);
        }
        index
    }

    /// Returns the length and the group of the longest stem that `bytes` starts with.
    fn find_stem(&self, bytes: &[u8]) -> Option<(usize, &'static StemGroup)> {
        let first_bytes = bytes.first_chunk::<2>()?;
        let prefix = usize::from(u16::from_be_bytes(*first_bytes));
        if self.prefix_bitmap[prefix / 64] & (1 << (prefix % 64)) == 0 {
            return None;
        }
        let smaller_stems = &self.stems[..self.stems.partition_point(|(stem, _)| *stem <= bytes)];
        let mut candidates = smaller_stems.iter().rev().take_while(|(stem, _)| stem.starts_with(first_bytes));
        candidates.find(|(stem, _)| bytes.starts_with(stem)).map(|(stem, group)| (stem.len(), *group))
    }
}

/// Returns the labels in `text`, in order.
pub(super) fn find_labels(text: &str) -> Vec<Label> {
    static INDEX: LazyLock<StemIndex> = LazyLock::new(StemIndex::new);
    let index = &*INDEX;
    let lowercase_bytes = fold_case(text).into_bytes();
    let mut labels = Vec::new();
    let mut offset = 0;
    while offset < lowercase_bytes.len() {
        let Some((length, group)) = index.find_stem(&lowercase_bytes[offset..]) else {
            offset += 1;
            continue;
        };
        if let Some(label) = read_label(text, offset..offset + length, group) {
            labels.push(label);
        }
        offset += length;
    }
    labels
}

/// Returns `text` in lower case, with every character at its original byte offset.
fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars()
        .map(|c| c.to_lowercase().next().filter(|lower| lower.len_utf8() == c.len_utf8()).unwrap_or(c))
        .collect()
}

fn is_spaced_letter(c: char) -> bool {
    c.is_alphabetic() && !is_unspaced(c)
}

/// Expands `stem` to its word or identifier. Returns `None` if that does not name a secret.
fn read_label(text: &str, stem: Range<usize>, group: &StemGroup) -> Option<Label> {
    let stem_text = &text[stem.clone()];
    let mut label = Label {
        range: stem.clone(),
        kind: group.kind,
        language: group.language,
        is_identifier: false,
        is_plural: false,
    };
    if stem_text.ends_with(is_unspaced) {
        return Some(label);
    }
    let is_identifier_character = |c: char| is_spaced_letter(c) || c.is_ascii_digit() || "_-.".contains(c);
    let preceding_text = take_suffix(&text[..stem.start], MAX_AFFIX_BYTES);
    let prefix =
        preceding_text[preceding_text.trim_end_matches(is_identifier_character).len()..].trim_start_matches(['-', '.']);
    let following_text = take_prefix(&text[stem.end..], MAX_AFFIX_BYTES);
    let suffix_length = following_text.len() - following_text.trim_start_matches(is_identifier_character).len();
    let suffix = following_text[..suffix_length].trim_end_matches(['-', '.']);
    label.range = stem.start - prefix.len()..stem.end + suffix.len();

    let ends_camel_case_word = stem_text.ends_with(char::is_lowercase);
    let inflection_length = suffix.find(|c: char| !c.is_alphabetic() || ends_camel_case_word && c.is_uppercase());
    let (inflection, suffix) = suffix.split_at(inflection_length.unwrap_or(suffix.len()));
    label.is_plural = inflection.eq_ignore_ascii_case("s");
    let is_inflected = match (group.language, group.boundary) {
        (Language::Other, Boundary::Compound) => inflection.chars().count() <= MAX_INFLECTION_CHARS,
        (Language::Other, _) => inflection.chars().count() <= 1,
        (Language::English, _) => inflection.is_empty() || label.is_plural,
    };
    // `password_file`, `tokenCount` and `password.html` name something else.
    let suffix_words = split_identifier(suffix);
    let is_url_part = text[label.range.end..].starts_with(['@', '/']);
    // Only SQL puts a quote after "identified by".
    let is_prose_verb = stem_text.eq_ignore_ascii_case("identified by")
        && !following_text.starts_with(" '")
        && !following_text.starts_with(" \"");
    if !is_inflected || is_url_part || is_prose_verb || suffix_words.iter().any(|word| ATTRIBUTE_NOUNS.contains(word)) {
        return None;
    }

    let qualifier = split_identifier(prefix).pop().or_else(|| {
        let is_after_space = text[..stem.start].ends_with(' ');
        split_preceding_words(&text[..stem.start], 1).pop().filter(|_| is_after_space)
    });
    let is_listed = |list: &WordList| qualifier.as_ref().is_some_and(|word| list.contains(word));
    let is_camel_case = prefix.ends_with(char::is_lowercase) && stem_text.starts_with(char::is_uppercase);
    let is_attached = prefix.ends_with(char::is_alphabetic) && !is_camel_case;
    if is_attached && group.boundary != Boundary::Compound && !is_listed(&SECRET_QUALIFIERS) {
        return None;
    }
    let name = &text[label.range.clone()];
    let is_upper_case = name.is_ascii() && !name.contains(char::is_lowercase);
    label.is_identifier = is_upper_case || is_camel_case || name.contains(['_', '.']);
    let is_qualified = is_listed(&SECRET_QUALIFIERS) || suffix_words.first().is_some_and(|word| word == "key");
    // `pass=x` and "pass: x", but not "all tests pass: 4521".
    let is_field_name = prefix.is_empty()
        && (following_text.starts_with(['=', '"', '\''])
            || following_text.starts_with(':')
                && (!following_text.starts_with(": ")
                    || !preceding_text.trim_end_matches(' ').ends_with(char::is_alphabetic)));
    let is_named = |stem: &str| stem_text.eq_ignore_ascii_case(stem);
    label.kind = match group.kind {
        SecretKind::Token if is_named("key") && is_listed(&LOOKUP_KEY_QUALIFIERS) => return None,
        SecretKind::Token if is_listed(&PUBLIC_QUALIFIERS) => return None,
        SecretKind::Token if is_named("sig") || is_named("signature") => {
            preceding_text.ends_with(['?', '&', ';', '-']).then_some(SecretKind::Token)?
        }
        SecretKind::Token if is_named("auth") || is_named("cookie") => SecretKind::Token,
        SecretKind::Token
            if is_named("secret") && (is_qualified || label.is_identifier || name == "secret" && is_field_name) =>
        {
            SecretKind::Password
        }
        SecretKind::Token if is_qualified || is_named("token") && is_upper_case => SecretKind::Key,
        SecretKind::Password if group.boundary == Boundary::Qualified => {
            if is_listed(&PUBLIC_QUALIFIERS) {
                return None;
            }
            if is_qualified || is_upper_case || is_field_name { SecretKind::Password } else { SecretKind::Key }
        }
        kind => kind,
    };
    Some(label)
}
