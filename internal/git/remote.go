package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"kedge/internal/values"
)

// Remote is a repository to fetch from, and the credentials for it.
type Remote struct {
	// URL is https, ssh (also as user@host:path), http, git, file, or a local path. A user and password in
	// an HTTP URL are treated as Username and Token.
	URL string
	// SSHKey is the text of a private key with no passphrase. Without it, ssh uses the keys of this user.
	SSHKey string
	// KnownHosts is the text of a known_hosts file. Without it, ssh uses those of this user and machine.
	// An unknown host is always refused.
	KnownHosts string
	// Username goes with Token. Most hosts accept any.
	Username string
	Token    string
}

// String returns the URL without its credentials.
func (r Remote) String() string {
	scheme, rest, ok := strings.Cut(r.URL, "://")
	if !ok {
		return r.URL
	}
	end := len(rest)
	if _, err := url.Parse(r.URL); err == nil {
		end = strings.IndexByte(rest+"/", '/')
	}
	at := strings.LastIndexByte(rest[:end], '@')
	if scheme == "ssh" && !strings.Contains(rest[:at+1], ":") {
		return r.URL
	}
	return scheme + "://" + rest[at+1:]
}

// Check refuses a remote that could never work, or that would expose its token. It reaches no network.
func (r Remote) Check() error {
	_, err := r.normalised()
	return err
}

// normalised moves credentials out of the URL and makes a local path absolute.
func (r Remote) normalised() (Remote, error) {
	r.URL, r.Token = strings.TrimSpace(r.URL), strings.TrimSpace(plainText(r.Token))
	before, _, hasColon := strings.Cut(r.URL, ":")
	var err error
	switch {
	case r.URL == "" || r.URL[0] == '-':
		err = errors.New("the repository's URL is empty or begins with a dash")
	case strings.Contains(r.URL, "://"):
		err = r.normaliseURL()
	case !hasColon || strings.Contains(before, "/"):
		r.URL, err = filepath.Abs(r.URL)
	}
	switch {
	case err != nil:
		return r, err
	case strings.ContainsAny(r.Username+r.Token, "\r\n\x00"):
		return r, errors.New("the repository's token or user name has more than one line")
	case r.Token != "" && !strings.HasPrefix(r.URL, "http"):
		return r, errors.New("a repository token needs an https:// URL")
	case r.SSHKey != "" && !strings.Contains(r.SSHKey, "PRIVATE KEY-----"):
		return r, errors.New("the repository's SSH key is not a private key in OpenSSH or PEM format")
	}
	return r, nil
}

func (r *Remote) normaliseURL() error {
	parsed, err := url.Parse(r.URL)
	if err != nil { // which would quote the credentials
		return fmt.Errorf("the repository's URL %s is malformed", r)
	}
	if !slices.Contains([]string{"https", "ssh", "http", "git", "file"}, parsed.Scheme) {
		return fmt.Errorf("the repository's URL has the scheme %q: use https, ssh, http, git or file", parsed.Scheme)
	}
	password, hasPassword := parsed.User.Password()
	if !strings.HasPrefix(parsed.Scheme, "http") {
		if hasPassword {
			return errors.New("a password in the repository's URL needs https://")
		}
		return nil
	}
	if parsed.User != nil {
		r.Username = cmp.Or(r.Username, parsed.User.Username())
		r.Token = cmp.Or(r.Token, password, parsed.User.Username())
		parsed.User = nil
	}
	r.URL = parsed.String()
	address, _ := netip.ParseAddr(parsed.Hostname())
	if r.Token != "" && parsed.Scheme == "http" && !address.IsLoopback() && parsed.Hostname() != "localhost" {
		return errors.New("the repository's token would travel in the clear: use an https:// URL")
	}
	return nil
}

// Lookup asks the remote which object ref names, without fetching. The answer changes whenever the ref
// moves, and equals the Object of the Revision that a fetch would find. A commit id is its own answer.
func (r Remote) Lookup(ctx context.Context, ref string) (string, error) {
	if err := CheckRef(ref); err != nil {
		return "", err
	}
	if IsWholeID(ref) {
		return strings.ToLower(ref), nil
	}
	var options, patterns []string
	if ref != Head { // spares the listing of pull requests and the like
		options = []string{"--heads", "--tags"}
	}
	for _, name := range fullNames(ref) {
		patterns = append(patterns, name, name+"^{}")
	}
	refs, err := r.list(ctx, options, patterns)
	if err != nil {
		return "", err
	}
	name, err := refs.find(ref)
	if errors.Is(err, ErrNotFound) && isObjectID(ref) {
		return strings.ToLower(ref), nil
	} else if err != nil {
		return "", fmt.Errorf("cannot find %s in %s: %w", ref, r, err)
	}
	return refs[name], nil
}

// Ping finds out whether the remote answers, and takes its credentials.
func (r Remote) Ping(ctx context.Context) error {
	_, err := r.list(ctx, []string{"--heads"}, []string{Head})
	return err
}

// ListTags asks the remote for its tags, without fetching, and maps each name to its commit.
func (r Remote) ListTags(ctx context.Context) (map[string]string, error) {
	refs, err := r.list(ctx, []string{"--tags"}, nil)
	if err != nil {
		return nil, err
	}
	tags := map[string]string{}
	for name := range refs {
		if !strings.HasSuffix(name, "^{}") {
			tags[strings.TrimPrefix(name, tagPrefix)] = refs.peeled(name)
		}
	}
	return tags, nil
}

// objectFormat goes by the length of the remote's ids. It is "" if the remote gives none.
func (r Remote) objectFormat(ctx context.Context) string {
	refs, _ := r.list(ctx, []string{"--heads", "--tags"}, nil) // the caller has the error of its fetch
	for _, id := range refs {
		return formatOf(id)
	}
	return ""
}

func formatOf(id string) string { return map[int]string{40: "sha1", 64: "sha256"}[len(id)] }

func (r Remote) list(ctx context.Context, options, patterns []string) (listing, error) {
	// A git directory that cannot exist keeps git from looking for one.
	text, err := r.run(ctx, command{args: append([]string{"--git-dir", os.DevNull, "ls-remote"}, options...)}, patterns)
	if err != nil {
		return nil, fmt.Errorf("cannot list the refs of %s: %w", r, err)
	}
	return parseListing(text), nil
}

// run completes c with the credentials, the URL and the operands that follow it.
func (r Remote) run(ctx context.Context, c command, operands []string) (string, error) {
	r, err := r.normalised()
	if err != nil {
		return "", err
	}
	ssh, files := "ssh -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=30 -o ServerAliveInterval=20 -o ControlPath=none", scratch{parent: c.scratch}
	defer files.remove()
	if r.SSHKey != "" {
		ssh += ` -F /dev/null -o IdentitiesOnly=yes -o IdentityAgent=none -i "$KEDGE_SSH_KEY"`
		c.env = append(c.env, "KEDGE_SSH_KEY="+files.write("key", r.SSHKey))
	}
	if r.KnownHosts != "" {
		ssh += ` -o GlobalKnownHostsFile=/dev/null -o UserKnownHostsFile="\"$KEDGE_KNOWN_HOSTS\""`
		c.env = append(c.env, "KEDGE_KNOWN_HOSTS="+files.write("known_hosts", r.KnownHosts))
	}
	if files.err != nil {
		return "", files.err
	}
	c.env = append(c.env, "GIT_SSH_COMMAND="+ssh, "GIT_SSH_VARIANT=ssh")
	c.config = append(c.config, "http.lowSpeedLimit=1", "http.lowSpeedTime=60")
	if r.Token != "" {
		// Unlike an extra header, a helper for one origin gives nothing to a host that it redirects to.
		origin, _ := url.Parse(r.URL)
		c.config = append(c.config, fmt.Sprintf("credential.%s://%s.helper=%s", origin.Scheme, origin.Host,
			`!f() { printf 'username=%s\npassword=%s\n' "$KEDGE_GIT_USERNAME" "$KEDGE_GIT_TOKEN"; }; f`))
		c.env = append(c.env, "KEDGE_GIT_USERNAME="+cmp.Or(r.Username, "x-access-token"), "KEDGE_GIT_TOKEN="+r.Token)
		c.secrets = values.NewRedactor(r.Token)
	}
	if filepath.IsAbs(r.URL) || strings.HasPrefix(r.URL, "file://") {
		// The operator has named this repository, whoever owns it, and has no configuration to say so in.
		c.args = append(c.args, "--upload-pack=git -c 'safe.directory=*' upload-pack")
	}
	c.args = slices.Concat(c.args, []string{"--", r.URL}, operands)
	text, err := c.output(ctx)
	if err != nil && strings.Contains(err.Error(), "terminal prompts disabled") {
		return "", errors.New("it needs a token, does not exist, or redirects to another host")
	}
	return text, err
}

// scratch is a private directory, made on first use, for files that git and ssh must read by name.
type scratch struct {
	parent, dir string
	err         error // the first failure
}

// write stores text and returns the file's path.
func (s *scratch) write(name, text string) string {
	if s.dir == "" && s.err == nil {
		s.dir, s.err = os.MkdirTemp(s.parent, "kedge-git-")
	}
	path := filepath.Join(s.dir, name)
	if s.err == nil {
		s.err = os.WriteFile(path, []byte(plainText(text)+"\n"), 0o600)
	}
	return path
}

func (s *scratch) remove() { _ = os.RemoveAll(s.dir) }

// plainText undoes what editors add and OpenSSH rejects.
func plainText(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, "\ufeff"))
}
