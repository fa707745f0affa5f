//! Text that mentions a secret and contains none.

use super::assert_masked;

#[test]
fn prose_about_secrets_is_unchanged() {
    assert_masked(
        r#"
        The password is stored in 1Password, and the token is rotated every 90 days.
        The password is case-sensitive. Password: required.
        The password is in the vault.
        The password is bcrypt hashed with cost 12.
        The password is PBKDF2-HMAC-SHA512.
        The password is AES-256 encrypted.
        The password is base64-encoded.
        The password is 16 characters long.
        The password is twelve characters long.
        The password is 20+ characters.
        The password was incorrect!
        The password is expired.
        The password is too short.
        The password is annoying to type.
        The password is the same as before.
        The password is Ana's.
        The password is optional for guests.
        The password is rotated monthly.
        The password is auto-generated.
        Passwords are evil.
        The admin password works.
        The password manager is Proton.
        The password policy changed in v2.3.1.
        The password reset ticket is OPS-4412.
        The password for Office365 expired on 2026-03-01.
        The password bug was fixed in 3f2a91c8d.
        The hint for my password is elephant.
        The only person who knows the password is Maria.
        I forgot my password and my name is Bob.
        Send the password to ana@example.com.
        Send the password to Maria.
        I changed my password in 2024.
        Forgot your password? Click here.
        To change the password: Settings > Security.
        Password: see the team vault
        Reset the password:⏎⏎1. Open the settings
        Passwordless login is great.
        KeePass2 is my password manager.
        Use the --password flag to set it.
        The secret is patience.
        The key is consistency.
        The key is C#minor.
        The token is valid for 3600 seconds.
        The access token is short-lived.
        The API key is missing.
        The API key is in secrets/prod/stripe.yaml.
        The token limit is 128000.
        The primary key is 7c9e6679-7425-40de-944b-e07fc1f90ae7.
        The partition_key is tenant42_eu_20260101.
        The public key is AAAAC3NzaC1lZDI1NTE5AAAAIRANDOM.
        The secret is /run/secrets/db2024prod and the key is ssh-ed25519.
        The secret mysql8-root-credentials is mounted in the pod.
        We discuss token characterizations at length.
        GPIO pin 17 is the relay, and we pin serde to 1.0.200.
        The first pass is 1080p and the second pass is x264.
        All tests pass: 4521 of them.
        A PEM file starts with -----BEGIN PRIVATE KEY----- and is plain text.
        Das Passwort ist abgelaufen.
        Das Passwort ist im Tresor.
        Der Passwortmanager ist Proton.
        La contraseña es incorrecta.
        La clave es practicar cada día.
        Le mot de passe est expiré.
        Пароль хранится в Bitwarden.
        Пароль: неверный
        密码保存在 Proton 里。
        密码是必填项。
        パスワードは Proton に保存しています。
        "#,
    );
}

#[test]
fn code_and_placeholders_are_unchanged() {
    assert_masked(
        r#"
        We use sk-learn-compatible-estimators and hf_hub_download_with_retries.
        Set API_KEY=$OPENAI_API_KEY and DB_PASSWORD=${DB_PASSWORD}; token = getAccessTokenFromCache()
        Clone https://ci:${TOKEN}@example.com/repo at 3f2a91c8d04b7e65a1c93f2a91c8d04b7e65a1c9.
        http://localhost:8080/@scope/package and http://localhost:3000?email=ana@example.com
        ssh://git@example.com:22/repo.git
        ASK_PASSWORD=no SECOND_PASS=encode USE_TOKEN=1 PWD=/home/ana/src
        PASSWORD_MIN_LENGTH=12 PASSWORD_FILE=/run/secrets/db MAX_TOKENS=4096
        DB_PASSWORD=⏎DB_USER=ana
        password:⏎username: ana
        DB_PASSWORD=<your password> API_KEY=your_api_key_here PASSWORD=********
        password: {{ vault_password }}
        password: !vault |
        password = os.environ["DB_PASSWORD"]
        password = getpass()
        password = input("Password: ") or ask("again")
        self.password = password
        connect(password=db_password, token=args.token)
        pub password: Option<String>,
        fn connect(user: &str, password: &str) -> Session
        def check(self, password):⏎    """Compare it."""
        The commit is identified by tag42.
        password: str = None
        {"password": "", "token": null, "secret": false}
        {"password": "Enter your password"}
        fields = ("password", "nickname")
        secretName: shop-tls-2026
        <input type="password" name="login">
        Replace <password> with yours.
        Authorization: Bearer <token>
        Bearer authentication is documented.
        mysql -u root -p shop
        docker run -p 8080:80 -u 1000:1000 nginx
        ssh -p 2222 ana@host; mkdir -p build/out
        curl -u ana https://example.com
        curl -u "$USER:$TOKEN" https://example.com
        | Name | Password | Nickname |⏎|---|---|---|
        | Field | Type |⏎|---|---|⏎| password | string |⏎| nickname | varchar |
        Order 4242424242424242 shipped at 1767225600000.
        The number 4242 4242 4242 4241 fails the check, and pi is 3.4242424242424242.
        "#,
    );
}

#[test]
fn other_senses_of_the_labels_are_unchanged() {
    assert_masked(
        r#"
        The password is printed on the back of the router.
        The password is shared with the whole team.
        My password is unguessable.
        The password is whatever you set during installation.
        The password was compromised in the 2023 breach.
        The password is salted and peppered before storage.
        The password is somewhere in my notebook.
        Your password is about to expire.
        The password is mandatory for admins.
        The password is per-user.
        The default password is documented in README.md.
        The password is garbage, please pick another.
        The password is overkill for a test box.
        The password is managed by Terraform.
        The wifi password is posted at reception.
        The password is SHA3-512 plus a salt.
        The password is NULL for SSO accounts.
        Password rotation is quarterly.
        Password complexity: 3 of 4 character classes.
        The password field is type=password with autocomplete=off.
        Password reset emails go through SendGrid v3.
        We moved passwords to Argon2id in release 4.2.
        The password prompt appears on tty1.
        Wrong password for user deploy2 from 10.0.0.14 port 52144.
        FATAL: password authentication failed for user "app2"
        Enter password:
        Error: invalid password: too short
        Password: (leave blank)
        Password: same as the laptop
        Password: unchanged
        She reset the password on Tuesday.
        He gave the password to Jonas.
        Change the password to something longer.
        A strong password is key.
        A password is hashed with PBKDF2 at 600000 iterations.
        The secret is to let the dough rest for 24h.
        The secret ingredient is cardamom.
        The secret santa budget is 25EUR.
        Victoria's Secret is a retailer.
        The key is under the flowerpot.
        The key for the map is user_id_2024_v2.
        The Redis key is session:8f14e45fceea167a5a36dedd4bea2543.
        The S3 key is uploads/2026/03/a1b2c3d4e5f6a7b8.png.
        The Jira key is PLAT-10423.
        The GPG key is 4AEE18F83AFDEB23.
        The SSH key is ed25519 and lives in ~/.ssh/id_ed25519.
        The API key is rate-limited to 600rpm.
        The API key is per-project.
        The API token is scoped to repo:read.
        The access token is RS256-signed.
        The refresh token is HttpOnly.
        The session token is 256-bit.
        The token is ERC-20 on Polygon.
        The tokenizer emits token 50256 at the end.
        max_tokens=2048 and stop_token="</s>"
        The CSRF token is missing or incorrect.
        My boarding pass is for seat 23C.
        The mountain pass is 2757m high.
        Pass the salt, and pass --verbose to see more.
        The ski pass is CHF89.
        pass_rate=0.97 bypass=enabled compass=north
        The pin is on GPIO23.
        Pin the dependency to 2024.1.
        Login is via Okta2FA.
        The login is jsmith42.
        The credentials are in ~/.aws/credentials.
        Login: https://example.com/sso/start
        use_password=True, password_required=1
        SHOW_PASSWORD=off
        password: z.string().min(8)
        password = models.CharField(max_length=128)
        password = hashed
        const { password } = req.body;
        if (password == confirmation) return;
        password: ${{ secrets.DB_PASSWORD }}
        password = var.db_password
        def login(user, password=None):
        let token = lexer.next_token();
        api_key = load_key
        API_KEY=<YOUR_KEY>
        API_KEY=changeme-before-deploy-xxxxx
        git checkout -p main && cp -p a b
        After login, run ssh -p 2200 box.
        Use mysql with -P 3307 and --protocol tcp.
        pwd is /var/www
        Das Passwort ist mindestens zwölf Zeichen lang.
        Das Passwort wurde gestern geändert.
        Das Passwort ist veraltet.
        La contraseña es demasiado corta.
        Le mot de passe est stocké dans KeePass.
        A senha é pessoal.
        Пароль должен содержать 12 символов.
        密码长度至少为12位。
        密码是用 bcrypt 加密的。
        パスワードは8文字以上です。
        비밀번호는 90일마다 변경합니다.
        The IMEI is 356938035643809 and the ISBN is 9780306406157.
        The commit is 4111111111111111a and the phone is +49 151 2345 6789.
        | Secret | Purpose |⏎|---|---|⏎| db-creds | Postgres |
        | Key | Action |⏎|---|---|⏎| Ctrl+S | Save |
        The password is known only to the two founders.
        The password is never logged.
        The password is valid for ninety days.
        The password is sent over TLS1.3.
        The password is easy to guess.
        The password is reused across three sites.
        The password is nonsense to anyone else.
        The password is encrypted at rest with AES256-GCM.
        The password is stale, so login fails.
        The password was leaked.
        The old password is useless now.
        The password is Base64.
        The password is 8-64 characters.
        The password is ASCII-only.
        My password is longer than yours.
        The root password is disabled on Ubuntu 24.04.
        The admin password needs changing.
        The user forgot password again.
        Users can log in with password or passkey.
        Log in with password auth disabled.
        The account has password expiry.
        The login page has password autofill.
        Admin password resets require approval.
        Root password login is off.
        Password strength is measured by zxcvbn4.
        Password: at least one digit
        Password: generated at first boot
        Password managers: Bitwarden, KeePassXC
        TODO: password validation
        Step 3: enter the password, then press F10.
        Change password → Profile → Security
        The password's entropy is 60 bits.
        The secret is out.
        The secret was deleted in v1.28.
        The client secret is expired.
        The secret name is prod-db-2024.
        The key is F#.
        The key takeaway is Q3-2026 growth.
        The sort key is created_at#user123.
        The license key is tied to one machine.
        The API key is read-only.
        The API key is v2-only.
        The token is a JWT signed with ES256.
        The token count was 1843221.
        We burn token id 0x1f9840a85d5af5bf1d1762f925bdaddc4201f984.
        Second pass: fix typos
        Unit tests pass on x86_64 and arm64.
        The PIN is four digits.
        The pin is 3.3V tolerant.
        PASSWORD_AUTH=disabled
        PasswordAuthentication no
        password_encryption = scram-sha-256
        ALLOW_EMPTY_PASSWORD=yes
        TOKEN_TYPE=bearer
        password = request.form.get("password")
        user.password = bcrypt.hash(plain, 10)
        password: process.env.PGPASSWORD,
        password TEXT NOT NULL,
        secret_key = settings.SECRET_KEY
        postgres://user:password@host:5432/dbname is the format.
        See https://example.com/reset-password?step=2 for help.
        Das Passwort ist zu kurz.
        Mein Passwort ist super.
        La contraseña es obligatoria para todos.
        Le mot de passe est trop simple.
        Пароль был изменён вчера.
        密码是加密存储的。
        パスワードは定期的に変更する。
        Tracking number 9400111899223197428490 arrives Monday.
        "#,
    );
}
