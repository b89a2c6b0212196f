package host

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kedge/internal/manifest"
)

// Where Kedge keeps its own files on a machine.
const (
	SystemStateDir = manifest.StateDir
	ConfigDir      = manifest.ConfigDir
	SettingsFile   = manifest.SettingsFile
	SecretsDir     = ConfigDir + "/secrets"
)

const (
	// stateFormat is the version of everything in the state directory.
	stateFormat = 1
	formatFile  = "format"
	lockFile    = "lock"
)

// ErrLocked means that another process, or another part of this one, is making a pass.
var ErrLocked = errors.New("another pass holds the lock")

// DefaultStateDir is the state directory for this host. That of a root which is not live lies
// inside it: nothing outside may change, and what one tree is owed is not owed to another.
func (h *Host) DefaultStateDir() (string, error) {
	if !h.Live() {
		// The state is reached by real paths, on which an absolute link would lead out of the root.
		names, _ := h.List(SystemStateDir)
		for _, name := range names {
			if info, _ := h.Lstat(SystemStateDir + "/" + name); info.IsLink() {
				return "", fmt.Errorf("cannot keep the state in the root: %s/%s is a link; name another place with --state", SystemStateDir, name)
			}
		}
	}
	if !h.Live() || h.Privileged() {
		resolved, err := h.Resolve(SystemStateDir)
		return filepath.Join(h.root, resolved), err
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "kedge"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("cannot choose a state directory: %w", err)
	}
	return filepath.Join(home, ".local", "state", "kedge"), nil
}

// State is the directory in which Kedge remembers things about one machine. Only its owner can
// read it. It is made by the first Create, Lock or Write, so that reading changes nothing.
type State struct {
	dir     string
	witness Witness
}

// Witnessed is as for a Host. The witness hears of paths within the directory.
func (s *State) Witnessed(w Witness) *State { return &State{dir: s.dir, witness: w} }

// OpenState refuses a directory that a newer Kedge has written.
func OpenState(dir string) (*State, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot open the state directory: %w", err)
	}
	state, format := &State{dir: dir}, 0
	if _, err := state.Read(formatFile, &format); err != nil {
		return nil, err
	}
	if format > stateFormat {
		return nil, fmt.Errorf("cannot use %s: a newer Kedge wrote it (format %d, and this one reads %d)", dir, format, stateFormat)
	}
	return state, nil
}

// Path is the real path of something in the directory, or of the directory itself.
func (s *State) Path(elements ...string) string {
	return filepath.Join(s.dir, filepath.Join(elements...))
}

// Create makes the directory if it is not there.
func (s *State) Create() error {
	if _, err := os.Stat(s.Path(formatFile)); err == nil {
		return nil
	}
	if err := s.makeDirectory(); err != nil {
		return fmt.Errorf("cannot make the state directory: %w", err)
	}
	return s.write(formatFile, fmt.Appendln(nil, stateFormat))
}

// makeDirectory is durable and ignores the umask, since in a new root it also makes /var and /var/lib.
func (s *State) makeDirectory() error {
	if _, err := os.Stat(s.dir); err == nil {
		return nil
	}
	machine, err := Open("/")
	if err != nil {
		return err
	}
	defer machine.Close()
	return cmp.Or(machine.Mkdir(s.dir, Attrs{NewMode: 0o700}), machine.Sync())
}

// Read decodes the JSON file name into value, and reports whether it was there.
func (s *State) Read(name string, value any) (found bool, err error) {
	file, err := os.Open(s.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("cannot read the state: %w", err)
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	decoder.UseNumber()
	return true, failure("read", s.Path(name), decoder.Decode(value))
}

// Write stores value as JSON. See WriteFile.
func (s *State) Write(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return failure("write", s.Path(name), err)
	}
	return s.WriteFile(name, append(data, '\n'))
}

// WriteFile replaces a file atomically and durably, with mode 0600. It needs no pass lock.
func (s *State) WriteFile(name string, data []byte) error {
	if err := s.Create(); err != nil {
		return err
	}
	return s.write(name, data)
}

func (s *State) write(name string, data []byte) error {
	// Two writers of one file would share its staging name.
	dir, err := os.Open(s.dir)
	if err == nil {
		defer dir.Close()
		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return failure("write", s.Path(name), err)
	}
	return s.Within(func(files *Host) error { return files.WriteFile(name, data, Attrs{NewMode: 0o600}) })
}

// Remove durably removes a file or a tree. Nothing being there is no error.
func (s *State) Remove(name string) error {
	if _, err := os.Lstat(s.Path(name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.Within(func(files *Host) error { return errors.Join(files.RemoveAll(name), files.Sync()) })
}

// Within lends do the directory as a tree.
func (s *State) Within(do func(files *Host) error) error {
	files, err := Open(s.dir)
	if err != nil {
		return err
	}
	defer files.Close()
	if err := do(files.Witnessed(s.witness)); err != nil {
		return fmt.Errorf("in %s: %w", s.dir, err)
	}
	return nil
}

// Lock takes the pass lock without waiting, or returns ErrLocked. The kernel holds it, so it ends
// with its process.
func (s *State) Lock() (unlock func(), err error) {
	if err := s.Create(); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(s.Path(lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot take the pass lock: %w", err)
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, fmt.Errorf("cannot take the pass lock: %w", err)
	}
	return func() {
		// Closing is not enough while a child that is being started still shares the descriptor.
		_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
		file.Close()
	}, nil
}
