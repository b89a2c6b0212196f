package software

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// The value of an answer's aspect is one of these, and then the answer or its hash.
const (
	plainAnswer = "="
	// unseenAnswer is one that the package has given itself.
	unseenAnswer   = "~"
	passwordAnswer = "#"
)

func (p *packages) observeAnswers(want *manifest.Package, state resource.State) error {
	if len(want.Answers) == 0 {
		return nil
	}
	now, err := p.answerState(want.Name)
	for _, a := range want.Answers {
		if hash := now.Passwords[a.Question]; hash != "" {
			state[manifest.AspectAnswer+a.Question] = passwordAnswer + hash
		} else if !a.Password {
			state[manifest.AspectAnswer+a.Question] = now.observed(a.Question)
		}
	}
	return err
}

func (s answerState) observed(question string) string {
	switch value, set := s.questions.value(question); {
	case !set:
		return ""
	case s.questions.seen(question):
		return plainAnswer + value
	default:
		return unseenAnswer + value
	}
}

// restoreAnswers adds the answers to a restoration. A question that had none goes back to its default.
func (p *packages) restoreAnswers(back *restoring, have status, found *resource.Difference) error {
	if p.family.name != "apt" || !slices.ContainsFunc(back.Aspects, func(aspect string) bool { return strings.HasPrefix(aspect, manifest.AspectAnswer) }) {
		return nil
	}
	now, err := p.answerState(back.want.Name)
	for _, aspect := range back.Aspects {
		question, is := strings.CutPrefix(aspect, manifest.AspectAnswer)
		if !is {
			continue
		}
		former := back.Former[aspect]
		switch given := now.Passwords[question] != ""; {
		case former != "" && former == now.observed(question):
		case former != "" && !strings.HasPrefix(former, passwordAnswer):
			back.want.Answers = append(back.want.Answers, manifest.Answer{Question: question, Value: former[1:]})
		case given && have.installed() && !back.want.Absent && !back.Pruning:
			found.Unfixable = "it has been given the new password for " + question + ", and Kedge does not keep the old one"
		case given:
			back.withdrawn, back.passwords = append(back.withdrawn, question), back.passwords+1
		case now.questions.seen(question):
			back.withdrawn = append(back.withdrawn, question)
		}
	}
	if found.Action == "" && len(back.want.Answers)+len(back.withdrawn) > 0 {
		found.Action, found.Reason = protocol.ActionUpdate, "its debconf answers go back"
	}
	return err
}

// reconfigures spares a package that only loses a password, which it might take for an empty one.
func (j *job) reconfigures() bool {
	return j.back == nil || len(j.want.Answers) > 0 || len(j.withdrawn) > j.back.passwords
}

// sendForWithdrawn gives debconf one command for each question whose answer is withdrawn.
func (p *packages) sendForWithdrawn(ctx context.Context, j *job, command string) error {
	if len(j.withdrawn) == 0 {
		return nil
	}
	questions, err := p.readDebconf(debconfAnswers, debconfPasswords)
	var lines strings.Builder
	for _, question := range j.withdrawn {
		if questions[question] != "" {
			fmt.Fprintln(&lines, command, question)
		}
	}
	return cmp.Or(err, p.runDebconf(ctx, j, lines.String(), "debconf-communicate", ownerOf(j)))
}
