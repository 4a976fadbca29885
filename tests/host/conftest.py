from tests.host.tools import tools as tools
