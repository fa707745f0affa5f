//! The word lists that the rules consult. All words are in lower case; English comes first in each list.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;

/// Space-separated words, indexed on the first lookup.
pub(super) struct WordList {
    words: &'static str,
    index: OnceLock<FxHashSet<&'static str>>,
}

impl WordList {
    const fn new(words: &'static str) -> Self {
        Self { words, index: OnceLock::new() }
    }

    pub(super) fn contains(&self, word: &str) -> bool {
        self.index.get_or_init(|| self.words.split_whitespace().collect()).contains(word)
    }
}

/// Verbs that equate a label with its value.
pub(super) static COPULAS: WordList = WordList::new(
    "is was are were be been becomes became remains stays equals reads \
     ist lautet war heißt est était sera c'est es era será é è és este luidt är er var jest brzmi je zní yra \
     adalah ialah yaitu là ni это є είναι היא הוא هي هو",
);

/// Copulas and particles of the scripts that have no spaces, longest first.
pub(super) const UNSPACED_COPULAS: [&str; 24] = [
    "设置为",
    "設置為",
    "修改为",
    "已改为",
    "改成了",
    "现在是",
    "改为",
    "改為",
    "改成",
    "设为",
    "就是",
    "还是",
    "是",
    "为",
    "為",
    "は",
    "が",
    "を",
    "는",
    "은",
    "가",
    "를",
    "คือ",
    "เป็น",
];

/// What follows a value at the end of a Japanese or Korean clause.
pub(super) const UNSPACED_ENDINGS: [&str; 10] =
    ["です", "だ", "でした", "に変更", "に設定", "입니다", "이다", "이에요", "예요", "야"];

/// Words that may stand between a copula and its value, or end the clause after the value.
pub(super) static ADVERBS: WordList = WordList::new(
    "now still just simply currently actually literally always again also already today yesterday tomorrow btw \
     anymore too though has have had will would should please thanks okay ok probably apparently instead \
     jetzt nun übrigens ahora maintenant désormais agora ora nu teraz теперь сейчас है است",
);

pub(super) static CHANGE_VERBS: WordList = WordList::new(
    "set sets setting change changed changes changing reset update updated rotate rotated switch switched defaults \
     defaulted geändert gesetzt ändere cambié cambiado cambia changé mudei alterei сменил поменял изменил",
);

/// Prepositions that introduce the new value after one of `CHANGE_VERBS`.
pub(super) static TARGET_PREPOSITIONS: WordList = WordList::new("to auf zu a en para на");

pub(super) static PREPOSITIONS: WordList = WordList::new(
    "for of to on at in into from with without by via under over per about after before until since during like \
     inside behind für fürs von vom zum zur im bei auf am des der du de del pour sur dans para en al do da no na di della \
     dello van voor op för til till på dla untuk của cho для от на к в у для για",
);

/// Words that start another clause.
pub(super) static CONJUNCTIONS: WordList = WordList::new(
    "and but or so because if when while unless then which whose where who although whereas \
     und aber oder weil et mais ou y pero porque mas e ma maar och men и но",
);

pub(super) static FUNCTION_WORDS: WordList = WordList::new(
    "a an the this that these those my your our their his her its it i we you they he she me us them him mine yours \
     ours theirs hers not no never none nothing something anything everything whatever what how why who where when \
     which some any all each every both either neither one ones other another such very too so quite rather more \
     most less least much many only even here there somewhere elsewhere anywhere nowhere everywhere below above up \
     down out off for of to on at in into from with without by via under over per about after before until since \
     during like inside behind as than and but or if then because is was are were be been being do does did can \
     cannot could may might must shall should will would has have had now still just also always again \
     nicht kein keine sehr nur noch schon hier dort ein eine das die dein mein dasselbe muy más demasiado este esta \
     aquí tuya trop très pas plus ici celui não muito troppo molto niet inte ikke nie не нет тот здесь",
);

/// Prepositions and verbs whose object is the label, so that the label is not the subject of the next copula.
pub(super) static GOVERNING_WORDS: WordList = WordList::new(
    "of for with without about knows knew has had forgot needs asks sharing storing using reusing changing",
);

/// Words that stand in for a secret in a schema, a form or a flag. They are never taken for a password.
pub(super) static SCHEMA_WORDS: WordList = WordList::new(
    "true false yes no on off null nil none undefined empty blank unset missing absent present auto default n/a na \
     tbd todo fixme unknown omitted redacted removed hidden masked prompt ask see use enter type click check contact \
     string str text varchar char bytes int integer number numeric bool boolean object array optional option \
     required mandatory compulsory necessary needed enabled disabled secretstr secretstring description value field \
     column name username email notes comment status action details",
);

/// Words that follow "the password is" in ordinary prose.
pub(super) static PREDICATES: WordList = WordList::new(
    "wrong right correct incorrect valid invalid bad good fine okay ok great terrible awful poor better best worse \
     worst weak weaker strong stronger short shorter long longer small large big huge simple complex easy easier \
     hard harder difficult tough tricky obvious common rare unique random secure insecure safe unsafe safer risky \
     private public confidential sensitive insensitive personal internal external local global remote plain \
     plaintext cleartext clear raw binary opaque alphanumeric lowercase uppercase case same different identical \
     similar equal old older new newer fresh stale outdated obsolete current previous temporary permanent static \
     dynamic constant active inactive live dead gone lost stolen forgotten known given taken written broken chosen \
     shown seen sent kept held set reset read put left made built found told said done due overdue ready free \
     important essential critical crucial vital key enough sufficient adequate mine legit real fake dummy example \
     sample standard normal usual general generic specific special separate individual automatic manual universal \
     mutual visible invisible available unavailable compliant consistent inconsistent irrelevant relevant redundant \
     deprecated unchanged immutable legacy pending silly stupid dumb funny cute weird strange odd lame lengthy \
     handy super nonsense garbage rubbish trash junk useless overkill toast familiar popular excellent decent solid robust trivial unclear unsure online offline \
     downstairs upstairs outside nearby attached part history length minimum maximum min max only time factor \
     user login account note role host port url owner service expiry date setting settings \
     falsch richtig korrekt abgelaufen ungültig gültig sicher unsicher geheim leer kurz lang schwach stark neu alt \
     gespeichert geändert vergessen erforderlich notwendig nötig wichtig bekannt unbekannt gleich weg verschlüsselt \
     gesperrt veraltet einfach pflicht pflichtfeld \
     incorrecta correcta incorrecto correcto segura insegura débil fuerte corta larga obligatoria opcional secreta \
     nueva vieja misma necesaria temporal fácil difícil única importante diferente privada válida inválida \
     pessoal incorreta correta fraca forte curta longa obrigatória nova mesma necessária temporária \
     faux mauvais bon faible fort court obligatoire facultatif requis vide invalide valide nouveau ancien perdu \
     temporaire nécessaire inconnu confidentiel différent identique \
     corretta debole sicura scaduta obbligatoria lunga nuova verkeerd fout onjuist juist verlopen verplicht veilig \
     zwak sterk geldig ongeldig felaktigt feil forkert svagt starkt błędne nieprawidłowe słabe silne wymagane \
     poprawne salah benar lemah kuat wajib истёк истек забыт верен неверен утерян обязателен",
);

/// Algorithms, protocols and password managers. Trailing digits are ignored, so that `sha` covers `SHA256`.
pub(super) static TECHNICAL_TERMS: WordList = WordList::new(
    "argon argon2i argon2d argon2id bcrypt scrypt yescrypt crypt pbkdf sha md hmac aes des rsa ecdsa ed hs rs es \
     gcm cbc ctr blake blake2b chacha poly base utf ascii unicode hex json yaml jwt jwe paseto oauth oidc saml ldap \
     kerberos ntlm scram sso mfa 2fa otp totp fido u2f webauthn wpa wep psk tls ssl ssh gpg pgp pem pkcs x509 uuid \
     uuidv rfc iso nist fips k8s s3 ec2 ipv hash salt 1password bitwarden vaultwarden lastpass keepass keepassxc \
     dashlane enpass keychain keyring vault doppler sops kms auth0 okta env environment stdin",
);

pub(super) static UNITS: WordList = WordList::new(
    "character characters char chars letter letters digit digits symbol symbols word words bit bits byte bytes \
     second seconds minute minutes hour hours day days week weeks month months year years times attempts rounds \
     iterations tokens two three four five six seven eight nine ten twelve sixteen twenty zeichen caracteres caractères",
);

/// Nouns that make a preceding label a modifier: "password policy", `token_url`.
pub(super) static ATTRIBUTE_NOUNS: WordList = WordList::new(
    "file files filename path dir directory folder url uri endpoint link page form field fields input box prompt \
     dialog screen button label placeholder message text title hint error errors name names id ids ref arn type \
     kind format length len size count limit limits min max minimum maximum age ttl timeout expiry expiration \
     expires lifetime days policy policies rule rules requirement requirements strength complexity history hash \
     hashes hashing hasher digest encoder encoding encryption algorithm method scheme provider manager managers \
     store storage vault generator validator validation regex pattern reset resets recovery change changes changed \
     rotation authentication auth protection protected enabled required stdin env var variable command cmd flag \
     option argument parameter param column table header prefix suffix version fingerprint index usage budget \
     cost price bug issue ticket test tests service server module library class function helper check sharing \
     html md txt json yaml yml toml rs py js ts go sh pem pub",
);

/// Words that make "key", "token", "secret" or "pass" a credential.
pub(super) static SECRET_QUALIFIERS: WordList = WordList::new(
    "api access secret private signing encryption decryption license licence auth master app application client \
     account shared session refresh bearer bot admin root service deploy webhook jwt hmac aes oauth personal \
     subscription activation product recovery security consumer totp mfa 2fa db database mysql pg postgres redis \
     mongo smtp mail email ftp ssh vpn ldap proxy user login wifi wpa store keystore key require sudo become",
);

/// Words that make "key" an identifier for a lookup.
pub(super) static LOOKUP_KEY_QUALIFIERS: WordList = WordList::new(
    "host cache idempotency primary foreign unique composite sort partition shard row range hash lookup index map dict \
     object s3 bucket redis routing message dedupe dedup deduplication lock group grouping translation issue ticket \
     record document item entity correlation trace request natural surrogate citation bibtex hot shortcut gpg pgp",
);

/// Words that make "key", "token" or "pass" something other than a credential.
pub(super) static PUBLIC_QUALIFIERS: WordList = WordList::new(
    "public pub publishable idempotency page pagination next continuation cursor resume cancellation design eos bos pad \
     first second third last final single multi two one render shadow compiler optimization lint high low band \
     boarding bus season",
);

/// Words that introduce an account, after which "password" is followed by a value.
pub(super) static ACCOUNT_WORDS: WordList =
    WordList::new("user username login log logs sign account connect ssid admin root encrypted");

/// Nouns that show that an identifier or a message is about a secret.
pub(super) static SECRET_NOUNS: WordList = WordList::new(
    "password passwords passwd passphrase pass pwd pw secret secrets token key apikey credential credentials",
);

/// The usual first names of a field access that reads a setting.
pub(super) static CODE_OBJECTS: WordList = WordList::new(
    "self this config cfg conf settings env os process args opts options params props req request form data input \
     user var vars local values ctx context e event body",
);

pub(super) static ROOT_DIRECTORIES: WordList =
    WordList::new("etc run var home root usr opt srv tmp mnt dev proc app data work secrets Users Volumes");

/// File name extensions and top-level domains.
pub(super) static FILE_SUFFIXES: WordList = WordList::new(
    "txt md html json yaml yml toml ini conf cfg env xml csv pem key crt pub gpg kdbx p12 jks sh py rs js ts go \
     com org net io dev edu gov de uk fr internal local",
);

pub(super) static CARD_WORDS: WordList =
    WordList::new("card cards visa mastercard amex credit debit cc pan kreditkarte karte carte tarjeta cartão карта");

pub(super) static SERIAL_NUMBER_WORDS: WordList = WordList::new(
    "id ids order invoice tracking serial imei iccid isbn ean barcode ticket reference ref transaction timestamp \
     snowflake build job trace seed hash checksum parcel shipment iban sku",
);
