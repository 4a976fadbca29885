from tests.box.tools import tools as tools
