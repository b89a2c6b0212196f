package sandboxtest

import "kedge/internal/sandbox"

// Replica starts another server on the same keys and database, and returns the fleet as seen through it.
func (f *Fleet) Replica() *Fleet {
	f.T.Helper()
	other := *f
	other.Sandbox = &sandbox.Sandbox{Dir: f.Dir, Repo: f.Repo, Login: f.Login, Config: f.Config}
	other.Config.Listen, other.Config.HTTP, other.Config.Repo = OwnAddress(), OwnAddress(), ""
	f.Check(other.StartServer(f.T.Context()))
	other.Login.Server = other.Server.URL
	replica := other.As(f.Login.Token)
	f.T.Cleanup(func() {
		if err := replica.Close(); err != nil {
			f.T.Error(err)
		}
	})
	return replica
}
