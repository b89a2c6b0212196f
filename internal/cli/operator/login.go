package operator

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"kedge/internal/client"
	"kedge/internal/protocol"
)

const (
	serverVariable = "KEDGE_SERVER"
	tokenVariable  = "KEDGE_TOKEN"
	caVariable     = "KEDGE_CA"

	loginFormat = 1
)

type storedLogin struct {
	Format int `json:"format"`
	client.Login
}

func loginVerb() verb {
	return verb{
		use: "login [SERVER]", short: "Check an API token, and store it for the other commands", offline: true, run: login,
		long: `Check an API token against a server, and store both in a file that only you can read.

The token comes from a prompt, standard input or --token-file. A new server's first token is admin.token
in its data directory, beside ca.pem. In CI, set ` + serverVariable + `, ` + tokenVariable + ` and ` + caVariable + ` instead.`,
		example: "login https://kedge.example.com:8443 --ca ca.pem\nlogin https://kedge.example.com:8443 --ca ca.pem --token-file admin.token",
		options: []option{
			{flag: "ca", help: "the `FILE` of the server's CA, unless its certificate is a public one (default $" + caVariable + ")"},
			{flag: "token-file", help: "read the token from this `FILE`"},
		},
	}
}

func login(c *call) error {
	stored, _ := readLogin() // logging in again is how a damaged one is repaired
	login, err := loginFor(cmp.Or(c.arg(), os.Getenv(serverVariable)), cmp.Or(c.text("ca"), os.Getenv(caVariable)), stored)
	if err != nil {
		return err
	}
	if login.Token, err = c.readWord("API token", c.text("token-file")); err != nil {
		return err
	}
	if err := c.connect(login); err != nil {
		return err
	}
	account, err := client.Get[protocol.Account](c.ctx, c.api, protocol.PathAccount)
	if err != nil {
		return err
	}
	path, err := writeLogin(login)
	if err != nil {
		return fmt.Errorf("cannot store the login: %w", err)
	}
	for _, variable := range []string{serverVariable, tokenVariable} {
		if value := os.Getenv(variable); value != "" && value != login.Server && value != login.Token {
			c.warn("%s is set, and goes before this login", variable)
		}
	}
	return c.result(fields{"server": login.Server, "account": account.Name, "file": path}, func() {
		c.tell("Logged in to the account %s at %s. The token is in %s.", account.Name, login.Server, path)
	})
}

func logoutVerb() verb {
	return verb{
		use: "logout", short: "Forget the stored token", example: "logout", offline: true,
		long: "Forget the stored token. It stays valid until kedge token delete revokes it.",
		run: func(c *call) error {
			path, err := loginPath()
			if err == nil {
				err = os.Remove(path)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("cannot forget the login: %w", err)
			}
			return c.result(fields{"forgotten": err == nil}, func() {
				c.tell("%s", cmp.Or(when(err == nil, "Logged out. The token stays valid until kedge token delete revokes it."), "No login was stored."))
			})
		},
	}
}

// Connect speaks to the server of the stored login, or of the environment's variables.
func Connect() (*client.API, error) {
	login, err := currentLogin()
	if err != nil {
		return nil, err
	}
	return connect(login)
}

// currentLogin is the stored login, with the environment over it.
func currentLogin() (client.Login, error) {
	stored, err := readLogin()
	if err != nil && (os.Getenv(serverVariable) == "" || os.Getenv(tokenVariable) == "") {
		return stored, err
	}
	login, err := loginFor(os.Getenv(serverVariable), os.Getenv(caVariable), stored)
	if login.Token = cmp.Or(strings.TrimSpace(os.Getenv(tokenVariable)), login.Token); err == nil && login.Token == "" {
		err = fmt.Errorf("you are not logged in to %s: run kedge login, or set %s", login.Server, tokenVariable)
	}
	return login, err
}

// loginFor uses the stored token and CA only for the server that they were stored for.
func loginFor(server, caFile string, stored client.Login) (login client.Login, err error) {
	if server = cmp.Or(server, stored.Server); server == "" {
		return login, fmt.Errorf("no server is known: run kedge login SERVER, or set %s and %s", serverVariable, tokenVariable)
	}
	if login.Server, err = client.ParseServer(server); err != nil {
		return login, err
	}
	if inClear(login.Server) {
		return login, fmt.Errorf("%s would get the token unencrypted: use https, or http only for a loopback address", login.Server)
	}
	if login.Server == stored.Server {
		login = stored
	}
	if caFile != "" {
		ca, err := os.ReadFile(caFile)
		if err != nil {
			return login, fmt.Errorf("cannot read the CA: %w", err)
		}
		login.CA = strings.TrimPrefix(string(ca), "\ufeff")
	}
	return login, nil
}

// inClear reports whether requests to a server would cross a network without TLS.
func inClear(server string) bool {
	parsed, _ := url.Parse(server) // client.ParseServer has passed it
	address, _ := netip.ParseAddr(parsed.Hostname())
	return parsed.Scheme == "http" && parsed.Hostname() != "localhost" && !address.IsLoopback()
}

func connect(login client.Login) (*client.API, error) {
	if _, err := protocol.EnrollmentFingerprint(login.Token); err == nil {
		return nil, errors.New("this is an enrolment token, which is for kedge enroll; these commands need an API token")
	}
	if strings.ContainsFunc(login.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the API token must be one word, such as kedge token create prints")
	}
	return client.NewAPI(login, nil)
}

func loginPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "kedge", "login.json"), err
}

// readLogin returns an empty login if none is stored.
func readLogin() (client.Login, error) {
	path, homeless := loginPath()
	if homeless != nil {
		return client.Login{}, nil
	}
	var stored storedLogin
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err == nil && stored.Format != loginFormat {
		err = fmt.Errorf("its format is %d, and this kedge knows only %d", stored.Format, loginFormat)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return client.Login{}, fmt.Errorf("cannot read the login in %s: %w; kedge login replaces it", path, err)
	}
	return stored.Login, nil
}

// writeLogin replaces the file whole, with one that never had a wider mode than 0600.
func writeLogin(login client.Login) (string, error) {
	path, err := loginPath()
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return "", err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".login-")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	if err := errors.Join(json.NewEncoder(file).Encode(storedLogin{loginFormat, login}), file.Sync(), file.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(file.Name(), path)
}
