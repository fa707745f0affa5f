//! Labelled secrets, in each language and layout.

use super::assert_masked;

#[test]
fn secrets_in_english_prose_are_masked() {
    assert_masked(
        r#"
        My password is ⟦hunter2!⟧, remember it.
        The wifi password is ⟦pineapple⟧.
        The wifi password is ⟦Butterfly⟧ for now.
        The guest password is now ⟦lemon-tree-house⟧.
        The password for the staging database is ⟦otterpond⟧.
        The password on the old NAS was ⟦Winter2019⟧ until March.
        The password for db01.internal is ⟦r00t(me[ok⟧.
        My passphrase is ⟦purple monkey dishwasher banjo⟧.
        Her password is "⟦open the pod bay doors⟧".
        The password is '⟦it's raining⟧' apparently.
        The password is `⟦walrus⟧`.
        The password is “⟦walrus tusk⟧”.
        Password: ⟦walrus⟧
        **Password:** ⟦walrus⟧
        **Password**: **⟦Walrus88⟧**
        - Wi-Fi password: ⟦80471123⟧
        Password - ⟦Walrus88⟧
        Password for the printer: ⟦inkjet⟧
        Password (staging): ⟦Gr33n&blue⟧
        The password is: ⟦<3cats<3dogs⟧
        The password is ⟦$uperN0va⟧.
        The password is ⟦~tilde~99⟧.
        The password is ⟦/9fKq2/zT+1x⟧.
        The password is ⟦Summer(2024)⟧.
        The password is ⟦mötörhead77⟧.
        The password is ⟦a;b,c"d9⟧ on the switch.
        We reset the admin password to ⟦cormorant⟧ last week.
        The password has been changed to ⟦Heron-42⟧.
        The password is set to ⟦kestrel⟧.
        Log in as ana with password ⟦Kestrel9⟧ and accept the terms.
        Log in as ana with the password ⟦7hG2kP9q⟧.
        user ana, pass ⟦7hG2kP9q⟧
        username: ana, pw: ⟦kestrel⟧
        The password I gave you earlier, ⟦7hG2kP9q⟧, still works.
        You asked for the password. It is ⟦Kestrel9⟧.
        ⟦Kestrel9⟧ is the wifi password.
        Use ⟦7hG2kP9q⟧ as the password for now.
        The credentials are admin:⟦Kestrel9⟧.
        Login: admin / ⟦Kestrel9⟧
        The password⏎is ⟦Kestrel9⟧.
        The password for the⏎build server is⏎⟦kestrel⟧ until Monday.
        Password:⏎⟦kestrel⟧
        The root password is:⏎⏎    ⟦Kestrel9⟧⏎⏎Keep it safe.
        The password is:⏎```⏎⟦kes!trel⟧⏎```
        ## Password⏎⏎⟦7hG2kP9q⟧
        My PIN is ⟦4821⟧.
        The pin for the SIM card is ⟦0093⟧.
        CVV: ⟦731⟧
        The passcode is ⟦902114⟧.
        The API key for staging is ⟦RANDOM⟧.
        The API key is ⟦550e8400-e29b-41d4-a716-446655440099⟧.
        The client secret is ⟦marzipan⟧.
        The Mailgun key is ⟦key-3ax6xnjp29jd6fds4gc373sgvjxteol0⟧.
        Here is the token: ⟦RANDOM⟧
        The licence key is ⟦7K3M9-QX2PA-88DLW-T4R6Z⟧.
        "#,
    );
}

#[test]
fn secrets_in_other_languages_are_masked() {
    assert_masked(
        r#"
        Das WLAN-Passwort lautet ⟦Sonnenblume⟧.
        Das Datenbankpasswort für den Server ist ⟦Tanne42!⟧
        Kennwort: ⟦Tanne42⟧
        Le mot de passe est ⟦tournesol⟧.
        Mot de passe : ⟦Sapin42⟧
        Le mot de passe du routeur est « ⟦Sapin42⟧ ».
        La contraseña del wifi es ⟦girasol⟧.
        La clave es ⟦Pino4242⟧.
        A senha do banco é ⟦Pinho42⟧.
        La password è ⟦Abete42⟧.
        Het wachtwoord is ⟦zonnebloem⟧.
        Lösenordet är ⟦Gran4242⟧.
        Salasanani on ⟦Kuusi42⟧.
        Hasło to ⟦Sosna42⟧.
        Heslo je ⟦Smrk4242⟧.
        A jelszó ⟦Fenyo42⟧.
        Şifrem ⟦Ladin42⟧.
        Mật khẩu là ⟦Thong42⟧.
        Kata sandi saya adalah ⟦Cemara42⟧.
        Пароль от сервера — ⟦Elka4242⟧.
        Мой пароль ⟦sunflower⟧.
        ПАРОЛЬ: ⟦подсолнух⟧
        Ο κωδικός είναι ⟦Elato42⟧.
        הסיסמה היא ⟦Oren4242⟧
        كلمة المرور هي ⟦Arz4242⟧
        मेरा पासवर्ड ⟦Devdar42⟧ है
        รหัสผ่านคือ⟦Son4242⟧
        服务器密码是⟦sunflower⟧，别忘了。
        密码改成了⟦Song42#x⟧。
        密碼：「⟦芝麻開門⟧」
        API 密钥为 ⟦RANDOM⟧
        パスワードは⟦sunflower⟧です。
        パスワードを ⟦Matsu42⟧ に変更しました。
        비밀번호는 ⟦Sonamu42⟧입니다.
        暗証番号は⟦4821⟧です。
        "#,
    );
}

#[test]
fn secrets_in_configuration_and_code_are_masked() {
    assert_masked(
        r#"
        DB_PASSWORD=⟦swordfish⟧ make run
        PGPASSWORD=⟦running⟧ psql
        export SMTP_PASS='⟦two words⟧'
        MYSQL_PWD=⟦a(b[c{9⟧
        POSTGRES_PASSWORD=⟦my_secret_password⟧
        DB_PASSWORD_PROD=⟦:colon9⟧
        API_KEY=⟦abcdefgh⟧⏎DEBUG=true
        SESSION_SECRET=⟦keyboardcat⟧
        STRIPE_KEY=⟦RANDOM⟧
        ENCRYPTION_KEY=⟦hex:00ff00ff00ff00ff⟧
        aws_secret_access_key = ⟦/RANDOM/K7+⟧
        //registry.example.com/:_authToken=⟦RANDOM⟧
        ENV DB_PASSWORD ⟦swordfish⟧
        spring.datasource.password=⟦swordfish⟧
        password = ⟦swordfish⟧
        password = "⟦sword\"fish⟧"
        db:⏎  user: app⏎  password: ⟦swordfish⟧⏎  port: 5432
        db:⏎  password: ⟦swordfish⟧ # rotate this
        password: |⏎  ⟦swordfish⟧⏎port: 1
        - name: DB_PASSWORD⏎  value: ⟦swordfish⟧
        {"password": "⟦correct horse⟧", "user": "ana"}
        {"dbPassword":"⟦swordfish⟧","port":1}
        {"name": "DB_PASSWORD", "value": "⟦swordfish⟧"}
        {\"password\": \"⟦swordfish⟧\"}
        {"password": ⟦20481024⟧}
        'password' => '⟦swordfish⟧',
        config["password"] = "⟦swordfish⟧"
        const PASSWORD: &str = "⟦swordfish⟧";
        connect(user="ana", password="⟦swordfish⟧")
        define('DB_PASSWORD', '⟦swordfish⟧');
        source.setPassword("⟦swordfish⟧");
        <password>⟦swordfish⟧</password>
        <wsse:Password Type="text">⟦sword fish⟧</wsse:Password>
        <apiKey><![CDATA[⟦RANDOM⟧]]></apiKey>
        <add key="SmtpPassword" value="⟦swordfish⟧"/>
        <user name="ana" password="⟦swordfish⟧"/>
        CREATE USER ana IDENTIFIED BY '⟦swordfish⟧';
        ALTER ROLE ana WITH PASSWORD '⟦swordfish⟧';
        machine example.com login ana password ⟦swordfish⟧
        requirepass ⟦swordfish⟧
        Data Source=sql1;User Id=sa;Password=⟦sword;fish9⟧;Encrypt=true
        Driver={SQL};UID=sa;PWD=⟦swordfish⟧;
        host=pg user=ana password=⟦swordfish⟧ sslmode=require
        AccountName=shop;AccountKey=⟦RANDOM==⟧;EndpointSuffix=example.net
        jdbc:mysql://db/shop?user=ana&password=⟦swordfish⟧&ssl=true
        https://example.com/feed?token=⟦RANDOM⟧&page=2
        https://example.com/blob?sv=2024&sig=⟦RANDOM%3D⟧
        Authorization: Bearer ⟦RANDOM⟧
        Authorization: Basic ⟦YW5hOnN3b3Jk⟧
        curl -H "X-Api-Key: ⟦RANDOM⟧" https://example.com
        Cookie: ⟦session=RANDOM⟧
        "#,
    );
}

#[test]
fn passwords_in_urls_and_command_lines_are_masked() {
    assert_masked(
        r#"
        postgres://⟦app:tiger⟧@db/main
        redis://⟦:tiger⟧@cache:6379/0
        amqp://⟦app:t/i?g#e@r⟧@queue.example.com/shop
        mongodb+srv://⟦app:12/Tiger⟧@cluster.example.net/shop?w=1
        https://⟦ana:tiger⟧@example.com/@scope/package
        https://⟦RANDOM⟧@example.com/repo.git
        DSN=⟦app:tiger⟧@tcp(db:3306)/shop
        mssql+pyodbc://⟦sa:P@ss:w/rd#1⟧@sql1:1433/db
        smtp://⟦ana@example.com:Mail9pw⟧@smtp.example.com:587
        mysqldump -h db -u ana -p⟦tiger⟧ shop
        mariadb -p'⟦two words⟧' shop
        psql-wrapper --password ⟦tiger⟧ --host db
        tool --db-password=⟦tiger⟧
        tool --api-key ⟦RANDOM⟧
        keytool -list -storepass ⟦changeit⟧
        openssl rsa -passin pass:⟦tiger⟧ -in a.pem
        podman login -u ana -p ⟦tiger⟧ registry.example.com
        sshpass -p '⟦tiger⟧' ssh -p 2222 ana@host
        redis-cli -h cache -a ⟦tiger⟧ ping
        sqlcmd -S sql1 -U sa \⏎  -P ⟦Tiger#1⟧
        Run `curl --user ana:⟦tiger⟧ https://example.com`.
        curl -u "ana:⟦ti ger⟧" https://example.com
        smbclient //nas/share -U ana%⟦tiger⟧
        htpasswd -b users ana ⟦tiger⟧
        echo "⟦tiger⟧" | docker login -u ana --password-stdin
        "#,
    );
}

#[test]
fn secrets_in_tables_and_html_are_masked() {
    assert_masked(
        r#"
        | Password | ⟦kestrel⟧ |
        | Field | Value |⏎|---|---|⏎| User | ana |⏎| **Password** | `⟦kestrel⟧` |⏎| Host | alpha |
        | Service | User | Password |⏎|---|---|---|⏎| mail | ana | ⟦kestrel⟧ |⏎| vpn | ben | ⟦Heron42⟧ |
        | Password | Owner | Team |⏎|---|---|---|⏎| ⟦Heron42⟧ | ana | ops |
        user,password,team⏎ana,⟦kestrel⟧,ops⏎ben,"⟦Heron42⟧",dev
        user⇥password⏎ana⇥⟦kestrel⟧
        USER    PASSWORD⏎ana     ⟦kestrel⟧
        | 密码 | ⟦Heron42⟧ |
        <table><tr><th>Password</th><td>⟦kestrel⟧</td></tr></table>
        <table><tr><th>User</th><th>Password</th></tr><tr><td>ana</td><td><code>⟦kestrel⟧</code></td></tr></table>
        <dl><dt>Password</dt><dd>⟦kestrel⟧</dd></dl>
        <p>The wifi password is <code>⟦Tr0ub4dor⟧</code></p>
        <p><mark>The password is ⟦kestrel⟧.</mark></p>
        <p><strong>Password:</strong> ⟦a&amp;b&lt;9z⟧<br>Next line</p>
        <p>{&quot;password&quot;: &quot;⟦kestrel⟧&quot;}</p>
        <p>Password:</p><pre><code>⟦kestrel⟧</code></pre>
        <a href="https://example.com/?password=⟦kestrel⟧&amp;page=2">link</a>
        <p><code>mysql -u root -p⟦kestrel⟧</code></p>
        "#,
    );
}

#[test]
fn payment_card_numbers_are_masked() {
    assert_masked(
        "
        Charge ⟦4242 4242 4242 4242⟧ 12/30 for it.
        My Mastercard is ⟦5555-5555-5555-4444⟧.
        Amex ⟦3782 822463 10005⟧
        卡号是⟦6011111111111117⟧。
        Pay the order with card ⟦4012888888881881⟧.
        ",
    );
}

#[test]
fn secrets_in_mixed_phrasings_and_layouts_are_masked() {
    assert_masked(
        r#"
        The router's admin password is ⟦bluegiraffe⟧, in case you need it.
        FYI the new wifi pass is ⟦Maple&Oak55⟧
        btw my gmail password's ⟦tr33house⟧
        Temporary password issued by IT: ⟦Wq7-Lm2-Zx9⟧
        The Netflix login is mum@example.com with password ⟦ilovecats⟧.
        Root pw on the build box is ⟦n0tS0Secure⟧.
        Our Grafana admin password has always been ⟦grafana2019⟧.
        Set the password to ⟦Tmp_4471_x⟧ and force a change at first login.
        The zip is encrypted, password ⟦rosebud⟧.
        The vault unseal key is ⟦4jYbl2CBIv6SpkKj6Hos9iD32k5RfGkLzlosrrq/JgOm⟧
        Password for ana@example.com = ⟦Sn0wf@ll⟧
        The SSH key passphrase is ⟦correct horse battery staple⟧.
        My recovery phrase is ⟦abandon ability able about above absent absorb abstract absurd abuse access accident⟧.
        New password → ⟦Pelican#8⟧
        The password, if you need it, is ⟦Pelican88⟧.
        The database password in production is currently ⟦pgsecretword⟧.
        I use ⟦Fluffy2011⟧ as my password everywhere.
        The password to the shared drive is ⟦letmein⟧
        Admin password is ⟦admin⟧.
        the password is ⟦p@ss w0rd⟧
        The master password is ⟦Überraschung!⟧
        His passcode is ⟦1 2 9 9 4 0⟧.
        The debit card PIN number is ⟦7719⟧.
        The Twilio auth token is ⟦9c1185a5c5e9fc54612808977ee8f548⟧.
        Datadog API key ⟦0f1e2d3c4b5a69788796a5b4c3d2e1f0⟧ goes in the agent config.
        Use token ⟦tk_8fJ2kLm9Qp4Rs7Tv1Wx⟧ for the staging API.
        Mein Passwort für das NAS: ⟦Kuchen!2020⟧
        Das neue Kennwort heißt ⟦Apfelbaum7⟧.
        Mon mot de passe Wi-Fi, c'est ⟦Baguette75⟧.
        Mi contraseña de correo es: ⟦gatonegro⟧
        Minha senha é ⟦futebol⟧
        La password del server è ⟦Pizza!Napoli⟧.
        Mijn wachtwoord voor de bank is ⟦Fiets123⟧.
        Passordet mitt er ⟦Fjord2024⟧.
        Parola mea este ⟦Dacia1300⟧.
        Мій пароль до пошти: ⟦Kyiv2024!⟧
        Пароль от wifi ⟦qwerty123⟧
        Wi-Fi şifresi: ⟦istanbul34⟧
        رمز عبور من ⟦Tehran99⟧ است
        我的邮箱密码为⟦abc123456⟧
        登录密码 ⟦Zx!93kd⟧
        管理者パスワード：⟦sakura⟧
        와이파이 비밀번호: ⟦kimchi1234⟧
        वाईफाई का पासवर्ड है ⟦Delhi@123⟧
        Mật khẩu wifi: ⟦phobo2024⟧
        REDIS_PASSWORD = '⟦r3d!s p@ss⟧'
        set ADMIN_PASSWORD=⟦monkeybars⟧
        $env:DB_PASSWORD = "⟦monkeybars⟧"
        $password = '⟦monkeybars⟧';
        docker run -e MYSQL_ROOT_PASSWORD=⟦rootroot⟧ mysql:8
        helm install db --set auth.postgresPassword=⟦monkeybars⟧
        kubectl create secret generic db --from-literal=password=⟦monkeybars⟧
        java -Djavax.net.ssl.keyStorePassword=⟦monkeybars⟧ -jar app.jar
        wget --user=ana --http-password=⟦monkeybars⟧ https://example.com
        nmcli dev wifi connect Home password ⟦monkeybars⟧
        psk="⟦monkeybars⟧"
        wpa_passphrase=⟦monkeybars⟧
        ansible_become_pass: ⟦monkeybars⟧
        client_secret: ⟦GOx8Q~abcDEF.ghi-JKL_mno123⟧
        "apiKey": "⟦live-abc123def456⟧"
        secret: ⟦monkeybars⟧
        token = "⟦s.Xy12abCD34efGH56⟧"
        [smtp]⏎passwd=⟦m0nkey bars⟧
        :password => "⟦monkeybars⟧"
        (setq smtp-password "⟦monkeybars⟧")
        <property name="hibernate.connection.password">⟦monkeybars⟧</property>
        <key>Password</key>⏎<string>⟦monkeybars⟧</string>
        requests.get(url, auth=("ana", "⟦Monkey8ars⟧"))
        mongosh --username ana -p ⟦monkeybars⟧
        az login --service-principal -u app -p ⟦Q8~monkey.bars⟧ --tenant t
        Proxy-Authorization: Basic ⟦dXNlcjpwYXNzd29yZA==⟧
        PRIVATE-TOKEN: ⟦x8Kq2LmZ9vT4bN7cR1dH⟧
        Username: ana⏎Password: ⟦monkey bars⟧⏎Host: nas
        Wifi password⏎⟦monkeybars⟧
        Password⏎--------⏎⟦M0nkeyBar5⟧
        * _Password_: ⟦monkeybars⟧
        Card: ⟦5105 1051 0510 5100⟧, CVC ⟦123⟧
        <li>Password: <kbd>⟦m&amp;nkey⟧</kbd></li>
        The password is ⟦sunshine⟧ all lowercase.
        Both passwords are ⟦Twin5ies⟧.
        Jenkins admin password is ⟦thunderbird⟧, don't share it.
        My laptop's password is ⟦Gandalf_the_Grey⟧.
        The password for the guest network at the cabin is ⟦pinecone⟧.
        I set my new password as ⟦Rainy#Day4⟧.
        Remember that the VPN password is ⟦x9$[qL]!2⟧ until Friday.
        The password we use for the demo account is ⟦demo1234⟧.
        The staging password changed to ⟦elderflower⟧ on Monday.
        Password is ⟦12345678⟧
        password for postgres -> ⟦pg_Sup3r⟧
        The WPA key is ⟦ferncliff2020⟧.
        Our Sentry auth token is ⟦sntrys_a81Bc92De03Ff14Ga25⟧.
        The webhook signing secret is ⟦c2VjcmV0LXNpZ25pbmcta2V5⟧.
        The app password Google gave me is ⟦abcd efgh ijkl mnop⟧.
        The 2FA backup code is ⟦4821-9930⟧.
        The BIOS password: ⟦{curly}9⟧
        The password is ⟦(Paren99)⟧.
        The password is "⟦hello⟧".
        It's protected by the password ⟦Zebra2020⟧.
        The garage PIN: ⟦550912⟧
        ssh in as pi, the password is ⟦raspberry⟧
        Das Passwort fürs Gäste-WLAN ist ⟦Regenbogen⟧.
        Passwort=⟦Geheim123⟧
        Le mot de passe administrateur est ⟦Lyon!69⟧.
        La contraseña de la base de datos es ⟦Madrid*2024⟧.
        A palavra-passe é ⟦Lisboa1755⟧.
        La mia password è ⟦girasole⟧.
        Hasło do routera: ⟦Krakow12⟧
        Mitt lösenord är ⟦blåbär⟧.
        Пароль администратора: ⟦Moskva#77⟧
        Новый пароль — ⟦ромашка2024⟧
        服务器的root密码是 ⟦R00t@srv⟧
        WiFi密码⟦88886666⟧
        新しいパスワードは「⟦hanabi⟧」です
        비밀번호는 ⟦seoul!2024⟧ 예요
        كلمة السر: ⟦Cairo2024⟧
        Password-nya ⟦Jakarta45⟧
        MAIL_PASSWORD=⟦abc#def⟧
        RABBITMQ_DEFAULT_PASS: ⟦guestguest⟧
        GF_SECURITY_ADMIN_PASSWORD=⟦admin⟧
        NEXTAUTH_SECRET=⟦+x/9Qm=⟧
        export OPENWEATHER_APIKEY=⟦b6907d289e10d714a6e88b30761fae22⟧
        "db.password" : "⟦p\u00e4ss⟧"
        password = '''⟦triple⟧'''
        credentials: { user: 'a', pass: '⟦lettuce⟧' }
        passwords = ["⟦alpha9x⟧"]
        PASSWORD ⟦Tab9bed⟧
        <Password value="⟦lettuce⟧" />
        <db-password>⟦a&amp;b⟧</db-password>
        Host=db;Username=app;Password='⟦semi;colon⟧'
        PGPASSWORD='⟦it is⟧' psql -h db
        mysql -uroot -p"⟦Qu0ted⟧" -e 'select 1'
        vault login -method=userpass username=a password=⟦lettuce⟧
        gpg --batch --passphrase ⟦lettuce⟧ -d a.gpg
        curl -su ci:⟦lettuce⟧ https://example.com
        x-auth-token: ⟦Zm9vYmFyMTIzNDU2⟧
        | DB password | ⟦lettuce⟧ |
        Host | User | Password⏎db1 | app | ⟦lettuce⟧
        The password for the NAS:⏎⟦lettuce⟧
        Here's the API key:⏎⏎⟦Ab3dEf6hIj9kLm2n⟧
        Visa ⟦4000056655665556⟧ exp 04/31
        "#,
    );
}
