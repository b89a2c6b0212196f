package software

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// answerDir, in the state directory, has an answerRecord for each package that Kedge has given answers.
const answerDir = "native/debconf"

// answerRecord is what debconf's database cannot say. An undo leaves it, as it must stay true of the package.
type answerRecord struct {
	// Owed means that the package has not been configured with the answers in the database.
	Owed bool `json:"owed,omitempty"`
	// Passwords has a hash of each that the package was configured with.
	Passwords map[string]string `json:"passwords,omitempty"`
	// Rejection is why the package did not take the answers of the attempt with the hash Rejected.
	Rejected  string `json:"rejected,omitempty"`
	Rejection string `json:"rejection,omitempty"`
}

func hashOf(value any) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%#v", value)))
}

// answerState is all that is known of one package's answers.
type answerState struct {
	answerRecord
	questions debconfFile
}

func (p *packages) answerState(name string) (now answerState, err error) {
	now.Passwords = map[string]string{}
	if now.questions, err = p.answers.Get(p.Host, func() (debconfFile, error) { return p.readDebconf(debconfAnswers) }); err == nil {
		_, err = p.State.Read(path.Join(answerDir, name), &now.answerRecord)
	}
	return now, err
}

func (p *packages) record(name string, record answerRecord) error {
	if !record.Owed && len(record.Passwords) == 0 {
		return p.State.Witnessed(nil).Remove(path.Join(answerDir, name))
	}
	return p.State.Witnessed(nil).Write(path.Join(answerDir, name), record)
}

// differing lists the questions that have another answer.
func (s answerState) differing(answers []manifest.Answer) (questions []string) {
	for _, a := range answers {
		value, set := s.questions.value(a.Question)
		if a.Password && s.Passwords[a.Question] != hashOf(a) || !a.Password && (!set || value != a.Value) {
			questions = append(questions, a.Question)
		}
	}
	return questions
}

// attempt stands for all that decides whether a package takes some answers, as far as Kedge can see.
func (s answerState) attempt(answers []manifest.Answer, have status) string {
	stanzas := make([]string, len(answers))
	for i, a := range answers {
		stanzas[i] = s.questions[a.Question]
	}
	return hashOf([]any{answers, stanzas, have.versions})
}

// lookAtAnswers adds to a difference what the package has yet to be configured with.
func (p *packages) lookAtAnswers(r *manifest.Resource, have status, found *resource.Difference) error {
	want := r.Desired.(*manifest.Package)
	switch {
	case len(want.Answers) == 0:
		return nil
	case p.family.name != "apt":
		return fmt.Errorf("%s has no debconf; give the answers in a layer for Debian", p.family.name)
	case r.WritesSecret:
		return fmt.Errorf("debconf holds a secret, and every user can read %s; move that answer to debconfPasswords", debconfAnswers)
	case !have.installed():
		return nil
	}
	now, err := p.answerState(want.Name)
	switch differing := now.differing(want.Answers); {
	case err != nil, differing == nil && !now.Owed:
		return err
	// Configuring a package restarts its service, so only an operator has that tried again.
	case now.Rejected == now.attempt(want.Answers, have) && !p.ByHand:
		return errors.New(now.Rejection)
	case differing == nil:
		found.Note("not configured with its answers")
	default:
		found.Note("another answer to " + strings.Join(differing, ", "))
	}
	found.Action = cmp.Or(found.Action, protocol.ActionUpdate)
	return nil
}

// giveAnswers comes before the transaction, whose scripts read them.
func (p *packages) giveAnswers(ctx context.Context, j *job) error {
	if len(j.want.Answers)+len(j.withdrawn) == 0 {
		return nil
	}
	now, err := p.answerState(j.want.Name)
	if err != nil || j.back == nil && j.have.installed() && !now.Owed && now.differing(j.want.Answers) == nil {
		return err
	}
	selections, err := p.selections(j)
	if err != nil {
		return err
	}
	j.answered, now.Owed = true, true
	if err := p.record(j.want.Name, now.answerRecord); err != nil {
		return err
	}
	return cmp.Or(p.runDebconf(ctx, j, selections, "debconf-set-selections"), p.sendForWithdrawn(ctx, j, "RESET"))
}

// selections gives each answer the type that its question has, which debconf-set-selections would overwrite.
func (p *packages) selections(j *job) (string, error) {
	typeOf, err := p.questionTypes()
	if err != nil {
		return "", err
	}
	var lines strings.Builder
	for _, a := range j.want.Answers {
		kind := typeOf(a.Question)
		if err := checkType(a, kind); err != nil {
			return "", err
		}
		if a.Password {
			kind = "password"
		}
		fmt.Fprintln(&lines, ownerOf(j), a.Question, cmp.Or(kind, "string"), a.Value)
		if j.back != nil && strings.HasPrefix(j.back.Former[manifest.AspectAnswer+a.Question], unseenAnswer) {
			fmt.Fprintln(&lines, ownerOf(j), a.Question, "seen", false)
		}
	}
	return lines.String(), nil
}

func checkType(a manifest.Answer, kind string) error {
	switch {
	case kind == "" || a.Password == (kind == "password"):
		return nil
	case a.Password:
		return fmt.Errorf("%s is no password to debconf, so every user could read its answer; move it to debconf", a.Question)
	}
	return fmt.Errorf("%s is a password; move it to debconfPasswords", a.Question)
}

// ownerOf is a package's name without its architecture.
func ownerOf(j *job) string {
	name, _, _ := strings.Cut(j.want.Name, ":")
	return name
}

// runDebconf hands a tool of debconf its input, which stays out of the list of processes.
func (p *packages) runDebconf(ctx context.Context, j *job, input string, args ...string) error {
	if input == "" {
		return nil
	}
	defer p.Host.Forget()
	_, err := p.whenIdle(ctx, host.Command{Args: args, Env: quietEnvironment, Stdin: []byte(input), Finish: true})
	return resource.Discreet(err, j.change.Sensitive)
}

// takeAnswers configures a package that was there already, and checks that the package has kept its answers.
func (p *packages) takeAnswers(ctx context.Context, j *job) error {
	if !j.have.installed() {
		return cmp.Or(p.sendForWithdrawn(ctx, j, "UNREGISTER"), p.record(j.want.Name, answerRecord{}))
	}
	if j.had.installed() && j.reconfigures() {
		if err := p.reconfigure(ctx, j); err != nil {
			return fmt.Errorf("cannot configure %s with its answers: %w", j.want.Name, resource.Discreet(err, j.change.Sensitive))
		}
	}
	now, err := p.answerState(j.want.Name)
	typeOf, unread := p.questionTypes()
	if err = cmp.Or(err, unread); err != nil {
		return err
	}
	record := answerRecord{Passwords: maps.Clone(now.Passwords)}
	for _, question := range j.withdrawn {
		delete(record.Passwords, question)
	}
	for _, a := range j.want.Answers {
		if rejection := now.rejection(j.want.Name, a, typeOf(a.Question)); rejection != nil {
			now.Rejected, now.Rejection = now.attempt(j.want.Answers, j.have), rejection.Error()
			if j.back != nil {
				rejection = resource.Stays(now.Rejection)
			}
			return cmp.Or(p.record(j.want.Name, now.answerRecord), rejection)
		}
		if a.Password && j.had.installed() && record.Passwords[a.Question] != hashOf(a) {
			j.change.Note("Kedge cannot see whether it has used the password for " + a.Question)
		}
		if a.Password {
			record.Passwords[a.Question] = hashOf(a)
		}
	}
	return p.record(j.want.Name, record)
}

// rejection says why an answer has had no effect, where that shows.
func (s answerState) rejection(name string, a manifest.Answer, kind string) error {
	value, _ := s.questions.value(a.Question)
	switch {
	case kind == "":
		return fmt.Errorf("%s does not ask %s; debconf-show %[1]s lists its questions", name, a.Question)
	case a.Password || kind == "password":
		return checkType(a, kind)
	case value != a.Value:
		return fmt.Errorf("%s has changed the answer to %s to %q: it is not one of the choices, or the package goes by its configuration files once it is installed", name, a.Question, value)
	}
	return nil
}

func (p *packages) reconfigure(ctx context.Context, j *job) error {
	if !p.Host.Live() {
		allow, err := forbidServices(p.Host.Witnessed(nil))
		if err != nil {
			return err
		}
		defer allow()
	}
	_, err := p.commit(ctx, "dpkg-reconfigure", "--frontend=noninteractive", j.want.Name)
	return err
}
